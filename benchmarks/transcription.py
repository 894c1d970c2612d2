"""Local transcription beside faster-whisper at its defaults: same model, same threads.

Vaivén is timed from the file to the transcript, through its workers. faster-whisper is handed
decoded samples, and only its own call is timed. The two take turns, clip by clip.
The sentences in transcription_sentences.txt were written by a model, and nothing is tuned to them.
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.peers import ensure_environment
from benchmarks.report import print_goal, print_ratio_goal, print_table
from tests.speech.scoring import count_word_errors, split_words
from vaiven.core.formats import FORMATS
from vaiven.speech import AudioClip, SpeechServices, codec, whisper_files
from vaiven.speech.model_pool import get_thread_count

BENCHMARKS_DIRECTORY = Path(__file__).parent
CORPUS = BENCHMARKS_DIRECTORY.parents[1] / "shared" / "corpus" / "speech"
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")

PEER_SCRIPT = """
import json, sys, time
import numpy
from faster_whisper import WhisperModel

model = WhisperModel(sys.argv[1], device="cpu", cpu_threads=int(sys.argv[2]))
for line in sys.stdin:
    audio = numpy.fromfile(line.strip(), numpy.int16).astype(numpy.float32) / 32768
    start = time.perf_counter()
    text = "".join(segment.text for segment in model.transcribe(audio)[0])
    print(json.dumps([text, time.perf_counter() - start]), flush=True)
"""


class PeerTranscriber:
    def __init__(self, temp_directory):
        requirements = [f"{name}=={version(name)}" for name in ("faster-whisper", "ctranslate2")]
        python = ensure_environment("faster-whisper", requirements) / "python"
        model = whisper_files.prepare_model(whisper_files.DEFAULT_MODEL, "float16")
        command = [python, "-c", PEER_SCRIPT, model, str(get_thread_count())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, **pipes)
        self.samples_path = temp_directory / "samples"

    async def transcribe(self, path):
        with codec.open_container(path) as container:
            self.samples_path.write_bytes(
                b"".join(codec.resample_mono(codec.decode_frames(container), 16000))
            )
        print(self.samples_path, file=self.process.stdin, flush=True)
        return json.loads(await asyncio.to_thread(self.process.stdout.readline))

    def list_processes(self):
        return [psutil.Process(self.process.pid)]


class VaivenTranscriber:
    def __init__(self, speech, peer):
        self.asr, self.peer = speech.get_asr("local"), peer

    async def transcribe(self, path):
        start = time.perf_counter()
        transcript = await self.asr.transcribe(path)
        return transcript.text, time.perf_counter() - start

    def list_processes(self):
        return [
            child for child in psutil.Process().children() if child.pid != self.peer.process.pid
        ]


async def synthesize_recordings(temp_directory, note_count, minutes):
    """Write Ogg Opus files: `note_count` voice notes, and recordings of 1 and `minutes` minutes."""
    sentences = (BENCHMARKS_DIRECTORY / "transcription_sentences.txt").read_text().splitlines()
    speech = SpeechServices({})

    async def save_recording(name, clips, text):
        (temp_directory / name).write_bytes(await speech.encode_clips(clips, FORMATS["ogg"]))
        return temp_directory / name, text

    voice_notes, clips, texts, long_recordings = [], [], [], []
    for duration_minutes in (1, minutes):
        while sum(clip.seconds for clip in clips) < 60 * duration_minutes or (
            long_recordings and len(texts) < note_count
        ):
            cycle_index, index = divmod(len(texts), len(sentences))
            clip = await speech.get_tts("local").synthesize(
                sentences[index], VOICES[(cycle_index + index) % 2]
            )
            note_clips = [clip, AudioClip(bytes(2 * (clip.sample_rate // 2)), clip.sample_rate)]
            if cycle_index == 0 and index < note_count:
                voice_notes.append(
                    await save_recording(f"{index}.ogg", note_clips, sentences[index])
                )
            clips += note_clips
            texts.append(sentences[index])
        long_recordings.append(
            (
                f"{duration_minutes} min",
                [await save_recording(f"{duration_minutes}min.ogg", clips, " ".join(texts))],
            )
        )
    await speech.close()
    return voice_notes, long_recordings


def load_corpus():
    """Group the distinct recordings. Chinese is separate because it is scored by character."""
    entries = json.loads((CORPUS / "manifest.json").read_text())
    duplicate_markers = ("-chrome", "-safari", "-voicenote", "silence")
    groups = {"Corpus, five languages": [], "Corpus, Chinese": []}
    for entry in entries:
        if not any(marker in entry["file"] for marker in duplicate_markers):
            group = "Corpus, Chinese" if entry["language"] == "zh" else "Corpus, five languages"
            groups[group].append((CORPUS / entry["file"], entry["transcript"]))
    return list(groups.items())


async def measure_transcription(transcriber, path, reference):
    """Return the seconds, the word error count and the peak memory in bytes."""
    task = asyncio.create_task(transcriber.transcribe(path))
    processes, peak_bytes = transcriber.list_processes(), 0
    while not task.done():
        peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
        await asyncio.wait([task], timeout=0.1)
    text, seconds = task.result()
    await asyncio.sleep(0.1)  # Let spinning threads stop before the next measurement.
    return seconds, count_word_errors(reference, text), peak_bytes


def build_row(name, results):
    word_count = sum(count for count, *_ in results)
    cells = [name, len(results), word_count]
    vaiven_values, peer_values = ([result[side] for result in results] for side in (1, 2))
    seconds = [sum(value[0] for value in side) for side in (vaiven_values, peer_values)]
    cells += [f"{value:.1f}" for value in seconds] + [f"{seconds[1] / seconds[0]:.2f}x"]
    cells += [
        f"{100 * sum(value[1] for value in side) / word_count:.1f}"
        for side in (vaiven_values, peer_values)
    ]
    cells += [
        round(max(value[2] for value in side) / 2**20) for side in (vaiven_values, peer_values)
    ]
    return cells


async def compare_transcribers(vaiven_transcriber, peer, recordings):
    return [
        (
            len(split_words(text)),
            await measure_transcription(vaiven_transcriber, path, text),
            await measure_transcription(peer, path, text),
        )
        for path, text in recordings
    ]


def print_report(note_results, long_results):
    all_results = [result for results in note_results.values() for result in results]
    groups = note_results | {"**All voice notes**": all_results} | long_results
    print(f"{whisper_files.DEFAULT_MODEL}, {get_thread_count()} threads.", end=" ")
    print(f"The peer is faster-whisper {version('faster-whisper')} with float16 weights.\n")
    header = ["Recordings", "Files", "Words", "Vaivén, s", "Peer, s", "Speed"]
    header += [
        f"{system_name}, {metric}"
        for metric in ("WER %", "peak MB")
        for system_name in ("Vaivén", "Peer")
    ]
    print_table(header, [build_row(*group) for group in groups.items()])

    def sum_metric(results, metric_index):
        return [sum(result[side][metric_index] for result in results) for side in (1, 2)]

    name, longest = list(long_results.items())[-1]
    for workload, min_ratio, results in (
        ("Voice note to text", 2.5, all_results),
        (f"{name} of audio", 1, longest),
    ):
        vaiven_values, peer_values = sum_metric(results, 0)
        print_ratio_goal(f"{workload}, faster-whisper", min_ratio, peer_values / vaiven_values)
    vaiven_values, peer_values = sum_metric(all_results, 1)
    wer_difference = 100 * (vaiven_values - peer_values) / sum(result[0] for result in all_results)
    print_goal(
        "Word error rate, less faster-whisper's",
        "at most +1",
        f"{wer_difference:+.1f}",
        wer_difference <= 1,
    )


async def main(temp_directory, note_count, minutes):
    voice_notes, long_recordings = await synthesize_recordings(temp_directory, note_count, minutes)
    speech, peer = SpeechServices({}), PeerTranscriber(temp_directory)
    vaiven_transcriber = VaivenTranscriber(speech, peer)
    try:
        for transcriber in (vaiven_transcriber, peer):
            await transcriber.transcribe(voice_notes[0][0])
        short_recordings = (*load_corpus(), ("Synthesised notes", voice_notes))
        print_report(
            {
                name: await compare_transcribers(vaiven_transcriber, peer, recordings)
                for name, recordings in short_recordings
            },
            {
                name: await compare_transcribers(vaiven_transcriber, peer, recordings)
                for name, recordings in long_recordings
            },
        )
    finally:
        peer.process.communicate()
        await speech.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=58, help="synthesised voice notes")
    parser.add_argument("--minutes", type=int, default=10, help="length of the long recording")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        asyncio.run(main(Path(temp_directory), arguments.notes, arguments.minutes))
