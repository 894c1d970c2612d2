import asyncio

import pytest

from vaiven.core.errors import ServiceError
from vaiven.core.parts import Notice
from vaiven.core.settings.input_output import TtsSettings
from vaiven.speech import AudioClip, Voice
from vaiven.speech.streaming_tts import stream_speech

ENGLISH = "Sure, the shop opens at nine. You can bring the bicycle in on any day of the week."
SPANISH = "Por supuesto, la tienda abre a las nueve. Puede traer la bicicleta cualquier día."
FRENCH = "Bonjour, le magasin ouvre à neuf heures. Vous pouvez apporter le vélo quand vous voulez."


class EchoTts:
    """A fake TTS service whose PCM data is the voice name and the text."""

    def __init__(self, language="en-US"):
        self.language, self.active_count = language, 0

    async def validate_voice(self, voice):
        return Voice(voice, self.language)

    async def synthesize(self, text, voice):
        self.active_count += 1
        try:
            await (asyncio.Event().wait() if "Stall" in text else asyncio.sleep(0.02 / len(text)))
            if "Break" in text:
                raise ServiceError("speech_failed", "It broke.")
            return AudioClip(f"{voice}|{text}".encode(), 1)
        finally:
            self.active_count -= 1


async def stream_text(text, then_wait=False):
    for start in range(0, len(text), 3):
        yield text[start : start + 3]
    if then_wait:
        await asyncio.Event().wait()


async def collect_narration(text, language=None, tts=None, **voices):
    settings = TtsSettings(voice="main", voices={t.replace("_", "-"): v for t, v in voices.items()})
    return [
        item.code if isinstance(item, Notice) else item.pcm.decode().split("|")
        async for item in stream_speech(stream_text(text), tts or EchoTts(), settings, language)
    ]


async def test_clips_keep_their_order_and_the_last_fragment_is_spoken():
    chunks = ["Oh no,", "that one takes much longer.", "Go.", "It has no full stop"]
    assert await collect_narration(" ".join(chunks), "en") == [["main", chunk] for chunk in chunks]


@pytest.mark.parametrize("opening", ["Of course,", "Hi Maria,", "Hello!", "Paris."])
async def test_the_first_clause_is_spoken_before_more_is_written(opening):
    speech = stream_speech(
        stream_text(f"{opening} and", then_wait=True), EchoTts(), TtsSettings(), None
    )
    assert (await asyncio.wait_for(anext(speech), 60)).pcm.endswith(opening.encode())
    await speech.aclose()


async def test_closing_stops_everything():
    tts, initial_tasks = EchoTts(), asyncio.all_tasks()
    speech = stream_speech(
        stream_text("Yes. Stall. Stall. Stall. ", True), tts, TtsSettings(), "en"
    )
    await anext(speech)
    assert tts.active_count
    await speech.aclose()
    assert (tts.active_count, asyncio.all_tasks()) == (0, initial_tasks)


async def test_a_failure_gives_one_notice_after_what_was_spoken():
    assert await collect_narration("Fine. Break. Never. Break.", "en") == [
        ["main", "Fine."],
        "speech_failed",
    ]


@pytest.mark.parametrize(
    ("text", "language", "voices", "voice"),
    [
        (ENGLISH, None, {"es": "ana"}, "main"),
        (SPANISH, None, {"es": "ana"}, "ana"),
        (SPANISH, None, {"es_MX": "ana", "fr": "luc"}, "ana"),
        ("Sí, claro que sí.", None, {"es": "ana"}, "ana"),
        ("¡Hola!", None, {"es": "ana"}, "ana"),
        ("42", None, {"es": "ana"}, "main"),
        ("Giancarlo Fisichella won in Los Angeles.", None, {}, "main"),
        ("San Pedro de Atacama, in the north of Chile, is the driest.", None, {}, "main"),
        ("Olá", "pt-BR", {"pt": "rui", "pt_BR": "bia"}, "bia"),
        ("Olá", "pt-AO", {"pt_BR": "bia", "pt": "rui"}, "rui"),
        ("Hello", "en-US", {"en_GB": "cori"}, "main"),
    ],
)
async def test_the_voice_follows_the_language(text, language, voices, voice):
    clips = await collect_narration(text, language, **voices)
    assert {name for name, _ in clips} == {voice}
    assert " ".join(chunk for _, chunk in clips) == text


@pytest.mark.parametrize(
    ("text", "language"),
    [(SPANISH, None), (SPANISH, "es"), ("La capital de Francia es París.", None), ("你好。", None)],
)
async def test_no_voice_for_the_language_gives_only_a_notice(text, language):
    assert await collect_narration(text, language) == ["no_voice"]


async def test_a_multilingual_voice_is_the_fallback_for_other_languages():
    for text, voice in ((FRENCH, "main"), (SPANISH, "ana")):
        assert {name for name, _ in await collect_narration(text, tts=EchoTts(None), es="ana")} == {
            voice
        }


async def test_a_reply_with_no_words_gives_nothing():
    assert await collect_narration("```\ncode\n```\n🎉", "es") == []
