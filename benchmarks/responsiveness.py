"""Whether reading and speech hold up other conversations, and how soon speech starts.

Speech is the default local voice. "Speaking after the reply is complete" is the time to the end of
the text, plus the same voice's time for the whole reply at once.
"""

import asyncio
import io
import json
import time
import wave
from base64 import b64decode
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvloop

from benchmarks import clients, servers
from benchmarks.model_server import PROSE, PROSE_TOKENS
from benchmarks.report import (
    format_ms,
    get_percentile,
    print_ratio_goal,
    print_table,
    print_time_goal,
)
from tests.support.generated_documents import generate_document
from vaiven.speech import SpeechServices

CORPUS = servers.ROOT.parent / "shared" / "corpus"
VOICE = "en_US-ljspeech-medium"
AGENTS = {"chat": ("chat", ""), "speaks": ("chat", "output.tts = {}")}


async def measure_delta_gaps(client, coroutines):
    """Return the elapsed seconds, and a stream's p99 and maximum delta gap during `coroutines`."""
    async with clients.open_event_stream(client) as (path, stream):
        await clients.post_json(client, f"{path}/messages", json={"text": "pace=20000,20"})
        load_future, delta_times, start_time = asyncio.gather(*coroutines), [], time.perf_counter()
        async for event in clients.iter_events(stream):
            delta_times += [time.perf_counter()] * (event["type"] == "text.delta")
            if load_future.done():
                break
        await load_future
        await clients.post_json(client, f"{path}/stop")
    gaps = [later - earlier for earlier, later in pairwise(delta_times)]
    return time.perf_counter() - start_time, get_percentile(gaps, 0.99), max(gaps)


async def send_file(client, agent, field, name, content, final_event_type):
    async with clients.open_event_stream(client, agent) as (path, stream):
        upload = await clients.upload_file(client, path, name, content)
        body = {"text": "prose pace=0,33", field: [upload] if field == "files" else upload}
        await clients.post_json(client, f"{path}/messages", json=body)
        async for event in clients.iter_events(stream):
            assert event["type"] != "reply.failed", event
            assert event["type"] != "transcript" or event["text"], event
            assert event.get("code", "file_shortened") == "file_shortened", event
            if event["type"] == final_event_type:
                return


def generate_large_files():
    with TemporaryDirectory() as temp_directory:
        sizes = [("pdf", 1500 - n) for n in range(3)] + [("xlsx", 100_000 - n) for n in range(2)]
        sizes += [("csv", 200_000), ("docx", 2000)]
        generated_paths = [
            generate_document(Path(temp_directory), suffix, size) for suffix, size in sizes
        ]
        scans = [CORPUS / "documents" / name for name in ("scan.pdf", "page.heic")]
        return [(path.name, path.read_bytes()) for path in (*generated_paths, *scans)]


async def measure_spoken_reply(client):
    """Return the seconds from the first text to the first clause, the first audio and the last
    text, then the minimum seconds of audio still buffered when a clip arrived."""
    async with clients.open_event_stream(client, "speaks") as (path, stream):
        await clients.post_json(client, f"{path}/messages", json={"text": "prose pace=0,33"})
        event_times, text, playback_end, buffer_margins = {}, "", None, []
        async for event in clients.iter_events(stream):
            now, text = time.perf_counter(), text + event.get("text", "")
            event_times.setdefault(
                "clause" if "," in text and "clause" not in event_times else event["type"], now
            )
            if event["type"] == "audio.delta":
                with wave.open(io.BytesIO(b64decode(event["audio"]))) as clip:
                    buffer_margins += [playback_end - now] if playback_end else []
                    playback_end = (
                        max(playback_end or now, now) + clip.getnframes() / clip.getframerate()
                    )
            if event["type"] == "audio.ended":
                latencies = (
                    event_times[event_name] - event_times["text.delta"]
                    for event_name in ("clause", "audio.delta", "reply.completed")
                )
                return *latencies, min(buffer_margins)
    raise AssertionError("the stream ended early")


async def measure_batch_synthesis():
    """Return the median seconds to synthesize the whole reply in one call, as peers do."""
    speech, delta_times = SpeechServices({}), []
    for _ in range(4):
        start_time = time.perf_counter()
        await speech.get_tts("local").synthesize(PROSE, VOICE)
        delta_times.append(time.perf_counter() - start_time)
    await speech.close()
    return median(delta_times[1:])


async def main():
    files = generate_large_files()
    voice_notes = [
        e["file"] for e in json.loads((CORPUS / "speech" / "manifest.json").read_text())
    ][4:10]
    voice_notes = [(name, (CORPUS / "speech" / name).read_bytes()) for name in voice_notes]
    async with (
        servers.run_model_server() as model_url,
        servers.run_vaiven_server(model_url, AGENTS) as server,
        clients.create_session(server) as client,
        clients.create_session(server, "speaks") as speech_client,
    ):
        await send_file(speech_client, "speaks", "voice", *voice_notes[0], "audio.ended")
        runs = [await measure_spoken_reply(speech_client) for _ in range(7)]
        speech_load = (
            send_file(speech_client, "speaks", "voice", *voice_note, "audio.ended")
            for voice_note in voice_notes[1:]
        )
        extraction_load = (
            send_file(client, "chat", "files", *upload, "reply.completed") for upload in files
        )
        loads = {
            "five voice notes, each answered in speech": await measure_delta_gaps(
                client, speech_load
            ),
            "nine large files": await measure_delta_gaps(client, extraction_load),
        }
    rows = [
        [name, f"{elapsed_seconds:.1f} s", *map(format_ms, gaps)]
        for name, (elapsed_seconds, *gaps) in loads.items()
    ]
    print_table(
        [
            "Another conversation's text deltas, 20 ms apart, during",
            "All served in",
            "p99 gap",
            "Worst gap",
        ],
        rows,
    )
    clause_seconds, audio_seconds, completion_seconds = (
        median(run[n] for run in runs) for n in range(3)
    )
    lag_seconds = median(run[1] - run[0] for run in runs)
    batch_seconds = completion_seconds + await measure_batch_synthesis()
    print_table(
        [f"Five sentences, {len(PROSE_TOKENS)} tokens at 30 a second", "Median of 7"],
        [
            ["First clause to first audio", format_ms(lag_seconds)],
            ["First text to first clause", format_ms(clause_seconds)],
            ["First text to first audio", format_ms(audio_seconds)],
            [
                "The same, speaking after the reply is complete",
                f"{format_ms(batch_seconds)} ({batch_seconds / audio_seconds:.1f}x)",
            ],
            [
                "Least sound left to play when a clip came, in any run",
                format_ms(min(run[3] for run in runs)),
            ],
        ],
    )
    print_ratio_goal(
        "First audio, speaking after the reply is complete", 10, batch_seconds / audio_seconds
    )
    print_time_goal("First clause to first audio", 0.15, lag_seconds)
    for name, (_, gap, _) in loads.items():
        print_time_goal(f"Another stream's p99 gap during {name}", 0.1, gap)


if __name__ == "__main__":
    uvloop.run(main())
