"""Every row of the voice and attachment tables, and speech."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.support.browser import ChatView
from tests.support.requirements import require_corpus
from tests.support.server import wait_until
from tests.surfaces.page.parts import (
    DISABLE_LONG_TIMERS_SCRIPT,
    TEXT_FILE,
    TRANSCRIPT,
    build_image_file,
)

VISION_SETTINGS = 'accepts = ["image"]'
TTS_SETTINGS = 'output.tts = { service = "speech", voice = "ana" }'
RECORD_LABEL = "Record a voice message"
TRACK_MICROPHONE_SCRIPT = """() => {
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.tracks = [];
    navigator.mediaDevices.getUserMedia = async (wanted) => {
        const stream = await open(wanted);
        tracks.push(...stream.getTracks());
        return stream;
    };
}"""
SUSPEND_AUDIO_SCRIPT = """() => {
    const ready = new Promise((resolve) => (window.wakeSpeakers = resolve));
    window.AudioContext = class extends AudioContext {
        #awake = false;
        get state() { return this.#awake ? super.state : "suspended"; }
        resume() { return ready.then(() => super.resume()).then(() => (this.#awake = true)); }
    };
}"""
TRANSFER_FILE_SCRIPT = """(field, [how, text]) => {
    const data = new DataTransfer();
    data.items.add(new File(["The code is 4711."], `${how}.txt`, {type: "text/plain"}));
    if (text) data.setData("text/plain", text);
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    return field.dispatchEvent(new (how === "drop" ? DragEvent : ClipboardEvent)(how, options));
}"""


def get_speech_path():
    return require_corpus("speech") / "librispeech-251-137823-0002.wav"


def build_microphone_options():
    flag = f"--use-file-for-fake-audio-capture={get_speech_path()}"
    return {"flags": [flag], "browser": {"permissions": ["microphone"]}}


async def record_audio(chat):
    await chat.get_button(RECORD_LABEL).click()
    await expect(chat.page.get_by_role("timer")).to_have_text(re.compile(r"0:(?!0[01])"))


def get_sent_part_types(model):
    content = model.requests[-1]["messages"][-1]["content"]
    return {"text"} if isinstance(content, str) else {part["type"] for part in content}


async def test_with_voice_and_attachments_off_there_is_only_text(open_chat):
    chat = await open_chat('input.voice = "off"\ninput.attachments = "off"')
    await expect(chat.page.locator(".row button:visible")).to_have_count(1)
    await chat.text_input.evaluate(TRANSFER_FILE_SCRIPT, ["drop", ""])
    await expect(chat.hint).to_have_text("This chat takes no attachments.")
    await expect(chat.chips).to_have_count(0)


@pytest.mark.parametrize(
    ("mode", "offers_text", "file", "part_type"),
    [("llm", False, build_image_file(), "image_url"), ("system", True, TEXT_FILE, "text")],
    ids=["llm", "system"],
)
async def test_the_picker_and_the_model_follow_the_mode(
    open_chat, model, mode, offers_text, file, part_type
):
    chat = await open_chat(f'input.attachments = "{mode}"', capabilities=VISION_SETTINGS)
    accepted_extensions = (await chat.page.locator("input.files").get_attribute("accept")).split(
        ","
    )
    assert ".png" in accepted_extensions and (".txt" in accepted_extensions) == offers_text
    await chat.attach_files(file)
    await chat.send_and_wait("What is this?")
    assert (
        part_type in get_sent_part_types(model) and ("4711" in model.get_user_text()) == offers_text
    )


async def test_auto_takes_files_by_button_drop_and_paste_up_to_the_count(open_chat, model):
    chat = await open_chat(
        "input.max_attachments = 3", capabilities=VISION_SETTINGS + "\ncontext_tokens = 32000"
    )
    assert await chat.text_input.evaluate(TRANSFER_FILE_SCRIPT, ["paste", "1\t2"]), (
        "cells paste as text"
    )
    await chat.attach_files(build_image_file())
    await expect(chat.chips.locator("canvas")).to_be_visible()
    await chat.text_input.evaluate(TRANSFER_FILE_SCRIPT, ["drop", ""])
    await chat.text_input.evaluate(TRANSFER_FILE_SCRIPT, ["paste", ""])
    await chat.attach_files(TEXT_FILE)
    await expect(chat.hint).to_contain_text("3 at most")
    await chat.get_button("Remove drop.txt").click()
    await expect(chat.chips.locator("b")).to_have_text(["photo.png", "paste.txt"])

    await chat.send_and_wait("Both?")
    assert "image_url" in get_sent_part_types(model) and "4711" in model.get_user_text()
    assert "drop.txt" not in json.dumps(model.requests)
    await expect(chat.page.get_by_alt_text("photo.png")).to_have_js_property("naturalWidth", 320)
    async with chat.page.expect_download() as download_info:
        await chat.page.get_by_role("link", name="paste.txt").click()
    assert (await (await download_info.value).path()).read_bytes() == TEXT_FILE[2]


async def test_a_refused_file_says_why(open_chat):
    limits = "[limits]\nimage_mb = 0.01"
    chat = await open_chat(
        'input.attachments = "llm"', capabilities=VISION_SETTINGS, extra_toml=limits
    )
    chat.who.allow_errors("415")
    await chat.attach_files(TEXT_FILE)
    await expect(chat.chips).to_contain_text("this agent accepts image")
    await chat.attach_files(("big.png", "image/png", bytes(20_000)))
    await expect(chat.chips.last).to_contain_text("Larger than the limit of 11 KB")
    await expect(chat.get_button("Send")).to_be_disabled()


async def test_a_recording_becomes_text_and_survives_a_failed_upload(open_chat, model):
    chat = await open_chat(**build_microphone_options())
    chat.who.allow_errors("net::ERR_")
    await chat.page.evaluate(TRACK_MICROPHONE_SCRIPT)
    await chat.get_button(RECORD_LABEL).click()
    await chat.get_button("Discard the recording").click()
    await expect(chat.chips).to_have_count(0)

    await record_audio(chat)
    bars, heights_script = (
        chat.page.locator(".level i"),
        "bars => bars.map((bar) => bar.offsetHeight)",
    )
    async with asyncio.timeout(30):
        while max(await bars.evaluate_all(heights_script)) <= 3:
            await asyncio.sleep(0.05)
    await chat.page.route("**/files", lambda route: route.abort(), times=1)
    await chat.get_button("Send the recording").click()
    await expect(chat.user_messages).to_have_text([TRANSCRIPT])
    await expect(chat.replies).to_have_text(["Hello there."])
    assert TRANSCRIPT in model.get_user_text()
    assert await chat.page.evaluate("tracks.map((track) => track.readyState)") == ["ended"] * 2


async def test_a_recording_ended_by_the_microphone_is_sent_to_the_model(
    open_chat, model, external_site
):
    audio_settings = 'accepts = ["audio"]'
    chat = await open_chat(
        'input.voice = "audio_message"', capabilities=audio_settings, **build_microphone_options()
    )
    await chat.page.evaluate(TRACK_MICROPHONE_SCRIPT)
    await record_audio(chat)
    await chat.page.evaluate("tracks[0].dispatchEvent(new Event('ended'))")
    await expect(chat.hint).to_contain_text("What was recorded is ready to send")
    await chat.get_button("Send").click()
    await expect(chat.replies).to_have_text(["Hello there."])
    await expect(chat.page.locator(".user audio")).to_be_visible()
    assert "input_audio" in get_sent_part_types(model) and external_site.transcription_count == 0


@pytest.mark.parametrize("attachments", ["off", "auto"])
async def test_an_audio_file_is_sent_as_voice(open_chat, attachments):
    chat = await open_chat(f'input.attachments = "{attachments}"')
    file = ("note.wav", "audio/wav", get_speech_path().read_bytes())
    if attachments == "off":
        await expect(chat.get_button("Attach files")).to_be_hidden()
        await chat.attach_files(file, button_name="Send an audio file")
    else:
        await chat.attach_files(file)
        await chat.page.get_by_label("Send as voice").check()
    await chat.get_button("Send").click()
    await expect(chat.user_messages).to_have_text([TRANSCRIPT])


async def test_a_blocked_microphone_is_explained(open_chat):
    chat = await open_chat(flags=["--deny-permission-prompts"])
    await chat.get_button(RECORD_LABEL).click()
    await expect(chat.hint).to_contain_text("The microphone is blocked")
    await expect(chat.get_button("Send an audio file")).to_be_visible()


async def test_speech_waits_for_speakers_that_are_slow_to_start(open_chat, external_site):
    external_site.clause_seconds = 40
    chat = await open_chat(TTS_SETTINGS)
    for script in (DISABLE_LONG_TIMERS_SCRIPT, SUSPEND_AUDIO_SCRIPT):
        await chat.page.evaluate(script)
    await chat.send_message("Speak")
    await expect(chat.get_button("Listen")).to_be_visible()
    await chat.page.evaluate("wakeSpeakers()")
    await expect(chat.get_button("Stop listening")).to_be_visible()


async def test_speech_plays_live_in_the_sending_tab_only_and_again_on_request(
    open_chat, model, external_site
):
    external_site.clause_seconds = 40
    chat = await open_chat(TTS_SETTINGS, **build_microphone_options())
    await chat.page.evaluate(TRACK_MICROPHONE_SCRIPT)
    stop_button = chat.get_button("Stop listening")
    model.enqueue_reply("This is the first sentence. And", resume := asyncio.Event(), " the rest.")
    await chat.send_message("Speak")
    await expect(chat.replies).to_contain_text("first sentence")
    second_tab = ChatView(await chat.who.open_tab(chat.site.url))
    await expect(second_tab.replies).to_contain_text("first sentence")
    await wait_until(lambda: external_site.spoken)
    await expect(stop_button).to_be_visible()
    external_site.clause_seconds = 1
    resume.set()
    await expect(second_tab.get_button("Listen")).to_be_visible()

    await chat.get_button(RECORD_LABEL).click()
    await expect(chat.get_button("Listen")).to_be_visible()
    await chat.get_button("Discard the recording").click()
    async with chat.page.expect_response("**/speech.mp3"):
        await chat.get_button("Listen").click()
    await expect(stop_button).to_be_visible()
    await chat.get_button("Mute speech").click()
    await expect(stop_button).to_be_hidden()

    external_site.clause_seconds = 40
    await chat.page.reload()
    await expect(chat.get_button("Turn speech on")).to_be_visible()
    await expect(chat.replies).to_have_count(1)
    await chat.send_and_wait("Again")
    await expect(chat.get_button("Listen")).to_have_count(2)
