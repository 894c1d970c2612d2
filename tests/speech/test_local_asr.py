import asyncio
import json
import tempfile
from pathlib import Path

import av
import pytest

from tests.speech import sounds
from tests.speech.scoring import count_word_errors, get_word_error_rate, split_words
from tests.speech.sounds import REFERENCE_TEXT, generate_silence, load_recording, write_wav
from tests.support.requirements import require_corpus
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.formats import FORMATS
from vaiven.core.settings.models import ModelSettings
from vaiven.speech import SpeechServices, whisper_files


@pytest.fixture
def transcribe(speech):
    return speech.get_asr("local").transcribe


async def test_corpus_word_error_rate_and_languages(transcribe):
    directory = require_corpus("speech")
    error_total = total_count = 0
    for entry in json.loads((directory / "manifest.json").read_text()):
        transcript = await transcribe(directory / entry["file"])
        assert (transcript.language or "zxx") == entry["language"], entry["file"]
        error_count, word_count = (
            count_word_errors(entry["transcript"], transcript.text),
            len(split_words(entry["transcript"])),
        )
        assert error_count <= 0.4 * word_count, transcript
        error_total, total_count = error_total + error_count, total_count + word_count
    assert error_total / total_count < 0.11


@pytest.mark.parametrize(
    "encoding_options",
    [
        ("mp3", "libmp3lame", 48000, "stereo"),
        ("ipod", "aac", 22050, "mono"),
        ("adts", "aac", 44100, "stereo"),
        ("wav", "pcm_mulaw", 8000, "mono"),
        ("wav", "pcm_s24le", 96000, "5.1"),
        ("aiff", "pcm_s16be", 11025, "stereo"),
    ],
    ids=str,
)
async def test_any_container_rate_and_layout(transcribe, tmp_path, encoding_options):
    (tmp_path / "note").write_bytes(sounds.encode_audio(load_recording(), *encoding_options))
    assert get_word_error_rate(REFERENCE_TEXT, (await transcribe(tmp_path / "note")).text) < 0.2


async def test_amr(transcribe):
    # PyAV has no AMR encoder. This is the default voice, encoded by opencore-amr at 12.2 kbit/s.
    transcript = await transcribe(Path(__file__).with_name("question.amr"))
    assert (
        get_word_error_rate("What time does the shop open on Saturday morning?", transcript.text)
        < 0.2
    )


async def test_recordings_joined_at_different_rates(transcribe, tmp_path):
    halves = (
        (load_recording()[:30000], 44100, "stereo"),
        (load_recording()[30000:], 16000, "mono"),
    )
    data = b"".join(
        sounds.encode_audio(half, "adts", "aac", *encoding_options)
        for half, *encoding_options in halves
    )
    (tmp_path / "joined").write_bytes(data)
    assert get_word_error_rate(REFERENCE_TEXT, (await transcribe(tmp_path / "joined")).text) < 0.3


@pytest.mark.parametrize("kind", ["hiss", "hum", "clatter", "music", "slivers"])
async def test_noise_gives_no_words_and_never_the_hint(transcribe, tmp_path, kind):
    path = write_wav(tmp_path / "noise.wav", sounds.generate_noise(kind))
    transcript = await transcribe(path, vocabulary=["Vaivén", "Fisichella"])
    assert (transcript.text, transcript.language, transcript.segments) == ("", None, ())


@pytest.mark.parametrize(
    ("build_content", "code"),
    [
        (lambda: b"", "damaged_file"),
        (lambda: b"This is a letter.\n" * 50, "damaged_file"),
        (lambda: b"ffconcat version 1.0\nfile other.wav\n", "damaged_file"),
        (lambda: sounds.encode_audio(load_recording(), "ipod", "aac")[:9000], "damaged_file"),
        (lambda: sounds.encode_audio(load_recording(), "ogg", "libopus")[:40], "damaged_file"),
        (lambda: sounds.AudioClip(b"", 16000).encode_wav(), "no_audio"),
    ],
    ids=["empty", "text", "playlist", "m4a without its index", "ogg header", "no samples"],
)
async def test_bad_recordings_are_refused_before_any_progress(
    transcribe, tmp_path, build_content, code
):
    write_wav(tmp_path / "other.wav", load_recording())
    (tmp_path / "bad").write_bytes(build_content())
    progress = []
    with pytest.raises(Refused) as raised:
        await transcribe(tmp_path / "bad", on_progress=lambda *step: progress.append(step))
    assert (raised.value.code, progress) == (code, [])


@pytest.mark.parametrize(
    "name", ["librispeech-251-137823-0002-chrome.webm", "librispeech-251-137823-0002.wav"]
)
async def test_a_recording_that_was_cut_off_keeps_what_it_has(transcribe, tmp_path, name):
    data = (require_corpus("speech") / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    assert (await transcribe(tmp_path / name)).text.startswith("This isn't part of your")


async def test_languages_are_set_limited_or_favoured(transcribe):
    spanish = require_corpus("speech") / "fleurs-es-003.ogg"
    assert (await transcribe(spanish, languages=["pt-BR"])).language == "pt"
    assert (await transcribe(spanish, languages=["de", "it"])).language in ("de", "it")
    assert (
        await transcribe(spanish, languages=["en", "es-MX"], preferred_language="en")
    ).language == "es"
    with pytest.raises(ServiceError, match='remove "xx"'):
        await transcribe(spanish, languages=["xx"])


async def test_the_vocabulary_helps_with_names(transcribe):
    french = require_corpus("speech") / "fleurs-fr-005.ogg"
    assert "Fisichella" not in (await transcribe(french)).text
    transcript = await transcribe(french, vocabulary=["Vaivén", "Giancarlo Fisichella"])
    assert "Fisichella a perdu" in transcript.text
    assert "Vaivén" not in transcript.text


async def test_a_long_recording_is_complete_and_does_not_block_a_short_one(transcribe, tmp_path):
    entries = json.loads((require_corpus("speech") / "manifest.json").read_text())[:7]
    # The sixth speaker is 45 dB quieter than the others.
    recordings = [load_recording(entry["file"]) for entry in entries]
    long_path = write_wav(
        tmp_path / "long.wav",
        *recordings,
        generate_silence(40),
        recordings[0],
        generate_silence(9),
        recordings[1],
    )
    progress, started = [], asyncio.Event()

    def record_progress(done, total_count):
        progress.append((done, total_count))
        started.set()

    long_task = asyncio.create_task(transcribe(long_path, on_progress=record_progress))
    await started.wait()
    short_transcript = await transcribe(write_wav(tmp_path / "short.wav", load_recording()))
    assert get_word_error_rate(REFERENCE_TEXT, short_transcript.text) == 0
    assert not long_task.done()
    transcript = await long_task
    expected_text = " ".join(entry["transcript"] for entry in entries + entries[:2])
    assert get_word_error_rate(expected_text, transcript.text) < 0.08
    assert transcript.segments[-1][0] == pytest.approx(transcript.seconds - 3.9, abs=1)
    assert progress == sorted(progress)
    assert (progress[0], progress[-1], len(progress)) == ((0, 99), (99, 99), 5)


async def test_cancelling_one_of_five_transcriptions_leaves_the_others(
    transcribe, tmp_path, monkeypatch
):
    path = write_wav(tmp_path / "note.wav", load_recording())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tasks = [asyncio.create_task(transcribe(path)) for _ in range(5)]
    _, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    pending.pop().cancel()
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert [split_words(getattr(result, "text", "")) for result in results].count(
        split_words(REFERENCE_TEXT)
    ) == 4
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.real_model
async def test_a_model_is_loaded_from_a_directory(tmp_path):
    directory = await asyncio.to_thread(whisper_files.prepare_model, whisper_files.DEFAULT_MODEL)
    names = {"mine": str(directory), "broken": str(tmp_path)}
    speech = SpeechServices(
        {key: ModelSettings(provider="local", name=n) for key, n in names.items()}
    )
    try:
        transcript = await speech.get_asr("mine").transcribe(
            write_wav(tmp_path / "note.wav", load_recording())
        )
        assert get_word_error_rate(REFERENCE_TEXT, transcript.text) == 0
        with pytest.raises(ServiceError, match=r"neither model\.safetensors nor model\.bin"):
            await speech.get_asr("broken").transcribe(tmp_path / "note.wav")
    finally:
        await speech.close()


@pytest.mark.parametrize(
    ("name", "decoder"),
    [("wav", "pcm_s16le"), ("mp3", "mp3float"), ("ogg", "opus"), ("flac", "flac"), ("aac", "aac")],
)
async def test_conversion(speech, transcribe, tmp_path, name, decoder):
    source = require_corpus("speech") / "librispeech-251-137823-0002-chrome.webm"
    (tmp_path / "out").write_bytes(await speech.convert_audio(source, FORMATS[name]))
    with av.open(tmp_path / "out") as container:
        (stream,) = container.streams
        assert (container.format.name, stream.cctx.name) == (name, decoder)
        assert stream.cctx.channels == 1
    transcript = await transcribe(tmp_path / "out")
    assert transcript.seconds == pytest.approx(3.13, abs=0.1)
    assert "testing routine" in transcript.text
