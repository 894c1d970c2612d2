import asyncio
import json
import subprocess
import sys

import psutil
import pytest

from tests.speech.scoring import get_word_error_rate, split_words
from tests.speech.sounds import VOICE
from tests.support.requirements import skip_or_fail
from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.formats import FORMATS
from vaiven.core.settings.input_output import TtsSettings
from vaiven.core.settings.models import ModelSettings
from vaiven.speech import SpeechServices, voice_files
from vaiven.speech.streaming_tts import stream_speech


@pytest.fixture
def transcribe_clips(speech, tmp_path):
    async def transcribe(clips, **hints):
        (tmp_path / "speech.mp3").write_bytes(await speech.encode_clips(clips, FORMATS["mp3"]))
        return (await speech.get_asr("local").transcribe(tmp_path / "speech.mp3", **hints)).text

    return transcribe


async def test_a_streamed_reply_is_understood(speech, transcribe_clips):
    reply = (
        "Of course, **Dr. Miller**! The [repair guide](https://a.example/guide) has two steps:\n"
        "- Remove the front wheel.\n- Check the brake cable for damage.\n"
        "```sh\nsecret code\n```\nWe are open every day, and you can bring it in whenever you like"
    )
    expected_text = (
        "Of course Dr Miller the repair guide has two steps remove the front wheel check the brake "
        "cable for damage we are open every day and you can bring it in whenever you like"
    )

    async def stream_tokens():
        for start in range(0, len(reply), 4):
            yield reply[start : start + 4]

    clips = [
        clip
        async for clip in stream_speech(
            stream_tokens(), speech.get_tts("local"), TtsSettings(), None
        )
    ]
    assert get_word_error_rate(expected_text, await transcribe_clips(clips)) < 0.15


async def test_numbers_are_understood(speech, transcribe_clips):
    text = "The total is $42.75, which is 15% less than in 1998, and it ships on the 23rd."
    clip = await speech.get_tts("local").synthesize(text, VOICE)
    # Synthesis is nondeterministic, so one number is occasionally transcribed wrongly.
    assert (
        len({"42", "75", "15", "1998", "23rd"} - set(split_words(await transcribe_clips([clip]))))
        <= 1
    )


async def test_a_name_said_alone_is_not_taken_for_an_echo_of_the_hint(speech, transcribe_clips):
    clip = await speech.get_tts("local").synthesize("Katherine Robinson.", VOICE)
    text = await transcribe_clips([clip], vocabulary=["Kathryn Robinson"], languages=["en"])
    assert split_words(text)[1:] == ["robinson"]


async def test_unpronounceable_text_produces_no_audio(speech):
    assert (await speech.get_tts("local").synthesize("… 你好 !", VOICE)).pcm == b""


async def test_cancelling_stops_the_work_and_keeps_the_voice_loaded(speech):
    tts = speech.get_tts("local")
    await tts.preload_voice(VOICE)
    workers = psutil.Process().children()

    async def measure_cpu_seconds(coroutine):
        initial_seconds = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        await coroutine
        return sum(sum(worker.cpu_times()[:2]) for worker in workers) - initial_seconds

    async def cancel_synthesis():
        task = asyncio.create_task(tts.synthesize(sentence * 50, VOICE))
        await asyncio.sleep(0.1)
        task.cancel()
        assert (await tts.synthesize("Yes.", VOICE)).seconds > 0.2

    sentence = "The quick brown fox jumps over the lazy dog. "
    one_fifth_seconds = await measure_cpu_seconds(tts.synthesize(sentence * 10, VOICE))
    assert await measure_cpu_seconds(cancel_synthesis()) < one_fifth_seconds
    assert all(worker.is_running() for worker in workers)


async def test_voices_are_listed_and_checked(speech):
    tts = speech.get_tts("local")
    voices = await tts.list_voices()
    assert (voices[0].name, voices[0].language) == (VOICE, "en-US")
    assert "es-MX" in {voice.language for voice in voices}
    assert (await tts.validate_voice("en_US-john-medium")).language == "en-US"
    with pytest.raises(SettingsError, match=f'did you mean "{VOICE}"'):
        await tts.validate_voice("en_US-ljspeach-medium")
    with pytest.raises(SettingsError, match="vaiven voices"):
        await tts.validate_voice("../alloy")
    with pytest.raises(ServiceError, match="no local voice"):
        await tts.synthesize("Hello.", "alloy")


async def test_other_languages_name_the_extra(monkeypatch):
    monkeypatch.setattr(voice_files, "has_piper", lambda: False)
    with pytest.raises(SettingsError, match="--extra voices"):
        voice_files.validate_voice(None, "es_ES-davefx-medium")
    assert voice_files.validate_voice(None, "en_US-john-medium").language == "en-US"


async def test_a_voice_directory_works_through_piper(transcribe_clips, tmp_path):
    if not voice_files.has_piper():
        skip_or_fail("the voices extra is not installed")
    model, config = await asyncio.to_thread(voice_files.fetch_voice, None, VOICE)
    # The English model with Spanish phonemes exercises the code path of a Spanish voice.
    spanish = {"espeak": {"voice": "es"}, "language": {"code": "es_ES"}}
    for name, overrides in (("ana", spanish), ("ann", {})):
        (tmp_path / f"{name}.onnx").symlink_to(model)
        settings = json.loads(config.read_bytes()) | overrides
        (tmp_path / f"{name}.onnx.json").write_text(json.dumps(settings))
    speech = SpeechServices({"mine": ModelSettings(provider="local", name=str(tmp_path))})
    try:
        tts = speech.get_tts("mine")
        voices = [(voice.name, voice.language) for voice in await tts.list_voices()]
        assert voices == [("ana", "es-ES"), ("ann", "en-US")]
        assert "$12" in await transcribe_clips(
            [await tts.synthesize("The new bell costs $12.", "ann")]
        )
        assert (await tts.synthesize("Cuesta 1234567 euros.", "ana")).seconds > 2
        with pytest.raises(SettingsError, match='did you mean "ana"'):
            await tts.validate_voice("anaa")
    finally:
        await speech.close()


async def test_importing_loads_no_model_or_codec():
    heavy_modules = {
        "av",
        "numpy",
        "onnxruntime",
        "ctranslate2",
        "aiohttp",
        "huggingface_hub",
        "piper_tts",
    }
    code = f"import sys, vaiven.speech.streaming_tts; print({heavy_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
