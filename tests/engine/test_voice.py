"""Voice input and speech output, with a fake speech service whose timing the tests control."""

import asyncio
import io
import wave
from base64 import b64decode
from zipfile import ZipFile

import pytest

from tests.support.files import create_image, read_speech_wav
from tests.support.requirements import require_corpus
from tests.support.server import (
    FakeClock,
    filter_events,
    get_reply_texts,
    get_status_and_code,
    wait_until,
)
from tests.support.speech_service import run_speech_service
from vaiven import Engine, SettingsError
from vaiven.core.events import AudioEnded
from vaiven.surfaces.compat.reply_stream import stream_reply_events

TTS_SETTINGS = 'output.tts = { service = "speech", voice = "ana" }'


@pytest.fixture
async def service():
    async with run_speech_service("Is my chain worn?") as speech_service:
        yield speech_service


@pytest.fixture
def start_chat(start_server, service):
    async def start(agent="", **options):
        extra_toml = service.build_toml("speech")
        return await (
            await start_server(f'input.asr = "speech"\n{agent}', extra_toml=extra_toml, **options)
        ).create_chat()

    return start


async def test_a_voice_note_becomes_text_even_with_attachments_off(start_chat, model, service):
    chat = await start_chat('input.attachments = "off"')
    recording = await chat.upload(
        require_corpus("speech") / "librispeech-251-137823-0002-chrome.webm"
    )
    assert get_status_and_code(await chat.post(files=[recording])) == (422, "attachments_off")
    events = await chat.send_and_wait(voice=recording)

    assert (
        filter_events("transcript", events)[0]["text"]
        == model.get_user_text()
        == "Is my chain worn?"
    )
    assert (await chat.messages())[0]["parts"] == [
        {"type": "text", "text": "Is my chain worn?", "recording": recording}
    ]
    assert service.transcription_count == 1


async def test_with_voice_off_recordings_are_refused(start_chat):
    chat = await start_chat('input.voice = "off"')
    assert get_status_and_code(
        await chat.post_file(read_speech_wav(), "a.wav", purpose="voice")
    ) == (
        422,
        "voice_off",
    )
    assert get_status_and_code(
        await chat.post(voice=await chat.upload(read_speech_wav(), "a.wav"))
    ) == (
        422,
        "voice_off",
    )


async def test_an_audio_message_reaches_the_model_as_wav(start_chat, model, service):
    chat = await start_chat('input.voice = "audio_message"', capabilities='accepts = ["audio"]')
    await chat.send_and_wait(
        voice=await chat.upload(require_corpus("speech") / "ljspeech-LJ001-0004-safari.mp4")
    )

    (part,) = model.requests[-1]["messages"][-1]["content"]
    with wave.open(io.BytesIO(b64decode(part["input_audio"]["data"]))) as wav:
        assert wav.getnframes() / wav.getframerate() == pytest.approx(5.1, abs=0.3)
    assert service.transcription_count == 0


async def test_audio_messages_need_a_model_that_accepts_audio(start_chat):
    with pytest.raises(
        SettingsError, match=r'vaiven\.toml: agents\.support\.input\.voice: .*"main"'
    ):
        await start_chat('input.voice = "audio_message"')


async def test_a_slow_voice_note_keeps_its_order_in_a_burst(start_chat, model, service):
    clock = FakeClock()
    chat = await start_chat(clock=clock)
    service.response_allowed.clear()
    await chat.send(voice=await chat.upload(read_speech_wav(), "a.wav"))
    await chat.send("It skips.")
    clock.now += 600
    service.response_allowed.set()
    await chat.read_events_until()

    assert [model.get_user_text(), len(model.requests)] == ["Is my chain worn?\nIt skips.", 1]


async def test_bad_recordings_get_a_clear_answer_and_the_conversation_goes_on(start_server, model):
    chat, speech = await (await start_server()).create_chat(), require_corpus("speech")
    for content, code in (
        (b"", "empty_file"),
        (create_image("x"), "unsupported_file"),
        ((speech / "ljspeech-LJ001-0004-safari.mp4").read_bytes()[:400], None),
    ):
        response = await chat.post_file(content, "voice.webm", purpose="voice")
        if response.is_success:  # Probing timed out, so the error arrives as a notice.
            assert filter_events("notice", await chat.send_and_wait(voice=response.json()["id"]))
        else:
            assert response.is_client_error
            assert code in (None, response.json()["error"]["code"])
    events = await chat.send_and_wait(voice=await chat.upload(speech / "silence.wav"))

    assert "no speech heard" in filter_events("notice", events)[0]["message"].lower()
    assert "no speech" in model.get_user_text()
    assert get_reply_texts(await chat.send_and_wait("Sorry, typing instead")) == ["Hello there."]


async def test_a_transcriber_that_fails_becomes_a_notice(start_chat, service):
    chat, service.status = await start_chat(), 400
    events = await chat.send_and_wait("Listen", voice=await chat.upload(read_speech_wav(), "a.wav"))

    assert len(filter_events("notice", events)) == 1
    assert get_reply_texts(events) == ["Hello there."]


async def test_a_transcription_outage_keeps_the_recording_for_a_retry(start_chat, model, service):
    chat, service.status = await start_chat(), 400
    recording = await chat.upload(read_speech_wav(), "a.wav")
    await chat.send_and_wait(voice=recording)
    assert "no speech" not in model.get_user_text().lower()
    assert "could not be transcribed" in model.get_user_text()
    (part,) = (await chat.messages())[0]["parts"]
    assert (part["purpose"], (await chat.api.get(part["url"])).content) == (
        "voice",
        read_speech_wav(),
    )

    service.status = 200
    await chat.send_and_wait("Did you get that?")
    assert "Is my chain worn?" in str(model.requests[-1]["messages"][1])
    assert (
        filter_events("transcript", await chat.send_and_wait(voice=recording))[0]["text"]
        == "Is my chain worn?"
    )


async def test_a_hanging_transcriber_does_not_stall_later_turns(start_chat, service, monkeypatch):
    monkeypatch.setattr("vaiven.attachments.extraction._RETRY_WAIT_SECONDS", 0.05)
    chat, service.status = await start_chat(), 400
    await chat.send_and_wait(voice=await chat.upload(read_speech_wav(), "a.wav"))
    service.response_allowed.clear()
    assert get_reply_texts(await chat.send_and_wait("Hello?")) == ["Hello there."]


async def test_an_archive_read_during_an_outage_is_read_again(start_chat, model, service):
    chat, service.status = await start_chat(clock=(clock := FakeClock())), 400
    with ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr("call.wav", read_speech_wav())
    await chat.send_and_wait("Listen", files=[await chat.upload(archive.getvalue(), "calls.zip")])
    assert "Not read" in model.get_user_text()

    service.status = 200
    clock.now += 600
    async with asyncio.timeout(60):
        while "Is my chain worn?" not in str(model.requests[-1]):
            await asyncio.sleep(0.2)
            await chat.send_and_wait("And now?")


async def test_speech_starts_while_the_model_writes_and_is_stored_whole(start_chat, model, service):
    chat, begin, release = await start_chat(TTS_SETTINGS), asyncio.Event(), asyncio.Event()
    model.enqueue_reply("", begin, "The **chain** is worn. It", release, " costs 3.50 euros")
    await chat.send("Hi")
    await chat.read_events_until("reply.started")
    asyncio.get_running_loop().call_later(0.5, begin.set)
    events = await chat.read_events_until("audio.delta")
    assert b64decode(events[-1]["audio"]).startswith(b"RIFF")
    release.set()
    events = await chat.read_events_until("audio.ended")

    assert " ".join(service.synthesized_texts) == "The chain is worn. It costs 3.50 euros"
    _, speech = (await chat.messages())[-1]["parts"]
    assert (speech["purpose"], speech["media_type"]) == ("speech", "audio/mpeg")
    assert filter_events("part", events)[0]["part"] == speech
    await chat.send_and_wait("Thanks")
    assert (
        model.requests[-1]["messages"][-2]["content"]
        == "The **chain** is worn. It costs 3.50 euros"
    )


@pytest.mark.parametrize("interruption", ["merge", "stop"])
async def test_a_withdrawn_reply_stops_its_speech(start_chat, model, service, interruption):
    chat = await start_chat(TTS_SETTINGS, clock=FakeClock())
    service.response_allowed.clear()
    model.enqueue_reply("First thing. Second thing. Third", asyncio.Event())
    await chat.send("one")
    await wait_until(lambda: service.synthesized_texts)
    if interruption == "stop":
        await chat.api.post(f"{chat.path}/stop")
    await chat.send("two")
    synthesized_count = len(service.synthesized_texts)
    events_task = asyncio.create_task(chat.read_events_until("audio.ended"))
    service.response_allowed.set()
    events = await events_task

    last = filter_events("reply.completed", events)[0]["reply"]
    assert {e["reply"] for e in events if e["type"] in ("audio.delta", "part")} == {last}
    assert "thing" not in " ".join(service.synthesized_texts[synthesized_count:])


async def test_if_speech_fails_the_text_still_arrives(start_chat, service):
    chat, service.status = await start_chat(TTS_SETTINGS), 400
    await chat.send("Hi")
    events = await chat.read_events_until("audio.ended")

    assert get_reply_texts(events) == ["Hello there."]
    assert [notice["code"] for notice in filter_events("notice", events)] == ["speech_failed"]


async def test_speech_can_be_kept_for_answers_to_voice(start_chat):
    chat = await start_chat(TTS_SETTINGS.replace(" }", ', when = "voice" }'))
    typed = await chat.send_and_wait("Hi")
    spoken = await chat.send_and_wait(voice=await chat.upload(read_speech_wav(), "a.wav"))

    assert [events[-1].get("speaking") for events in (typed, spoken)] == [None, True]


async def test_a_voice_that_does_not_exist_is_refused_at_load(start_chat):
    with pytest.raises(SettingsError, match=r"output\.tts: .*anna.*ana"):
        await start_chat(TTS_SETTINGS.replace("ana", "anna"))


async def test_what_a_model_makes_is_delivered_as_parts_and_never_spoken(
    start_chat, model, service
):
    chat = await start_chat(
        TTS_SETTINGS, capabilities='produces = ["audio", "image"]\nvoice = "alloy"'
    )
    model.enqueue_reply(samples=bytes(4800), image=create_image("x"))
    await chat.send("Sing and draw")
    await chat.read_events_until("audio.ended")

    parts = {part["type"]: part for part in (await chat.messages())[-1]["parts"]}
    assert (await chat.api.get(parts["image"]["url"])).content == create_image("x")
    assert (parts["audio"]["transcript"], service.synthesized_texts) == ("Good day", [])
    await chat.send_and_wait("Again")
    assert "Good day" in model.requests[-1]["messages"][-2]["content"]


async def test_stop_frees_the_conversation_from_a_slow_read(start_chat, model, service):
    chat = await start_chat()
    service.response_allowed.clear()
    await chat.send(files=[await chat.upload(read_speech_wav(), "long.wav", purpose="attachment")])
    await chat.api.post(f"{chat.path}/stop")
    await chat.send_and_wait("Never mind")
    assert "still being read" in model.get_user_text()


async def test_deleting_a_conversation_ends_its_speech(start_chat, model, service):
    chat = await start_chat(TTS_SETTINGS)
    service.response_allowed.clear()
    model.enqueue_reply(*(f"This is sentence number {n} of a long reply. " for n in range(200)))
    await chat.send_and_wait("Go")
    await chat.api.delete(chat.path)
    service.response_allowed.set()
    await asyncio.sleep(0.5)
    assert len(service.synthesized_texts) < 8


async def test_speech_that_a_server_left_unfinished_is_ended_by_the_next(
    start_server, model, service
):
    site = await start_server(TTS_SETTINGS, extra_toml=service.build_toml("speech"))
    chat = await site.engine.create_conversation("support")
    service.response_allowed.clear()
    await chat.reply(sent := await chat.send("Hi"))
    await site.engine.close()
    async with Engine(site.engine.settings, site.engine.data) as restarted_engine:
        chat = await restarted_engine.conversation(chat.id)
        (_, reply) = (await chat.messages()).messages
        *_, completed, notice, ended = [event async for event in stream_reply_events(chat, sent)]
    assert (completed.speaking, notice.code, type(ended)) == (True, "speech_failed", AudioEnded)
    assert (reply.text, [item.code for item in reply.notices]) == ("Hello there.", [notice.code])
