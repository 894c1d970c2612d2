"""Notices avoid operator terms, appear once and offer a retry."""

import ast
import re
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.async_api import expect

import vaiven
from tests.surfaces.page.parts import TRANSCRIPT
from tests.surfaces.page.test_files_and_voice import build_microphone_options, record_audio

OPERATOR_TERMS = re.compile(r"vision model|OCR|`vaiven|\.toml|\bis set\b|GGUF|[a-z]+_[a-z]+")
SMALL_CONTEXT = "context_tokens = 4000"
LONG_TEXT = "\n".join(f"Routine maintenance notes for unit {n}." for n in range(3000))


def list_notice_texts():
    for path in Path(vaiven.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Call(ast.Name("Notice"), [_, ast.Constant(text)]):
                    yield text
                case ast.Call(ast.Name("Notice"), [_, ast.JoinedStr(segments)]):
                    yield "".join(p.value for p in segments if isinstance(p, ast.Constant))


def test_no_notice_in_the_source_uses_operator_terms():
    texts = list(list_notice_texts())
    assert "The page is damaged." in texts
    assert [text for text in texts if OPERATOR_TERMS.search(text)] == []


async def test_an_image_that_cannot_be_described_is_explained_in_plain_words(open_chat):
    chat = await open_chat('input.attachments = "system"')
    Image.new("RGB", (320, 200), "white").save(blank_image := BytesIO(), "png")
    await chat.attach_files(("photo.png", "image/png", blank_image.getvalue()))
    await chat.send_and_wait("What is this?")
    await expect(chat.page.locator(".note")).to_have_text(
        ["photo.png: No text was found in the image, and only its text can be read."]
    )


async def test_a_shortened_file_is_reported_once_each_time_it_is_sent(open_chat, model):
    chat = await open_chat("input.merge_seconds = 0", capabilities=SMALL_CONTEXT)
    file = ("manual.txt", "text/plain", LONG_TEXT.encode())
    notes = chat.page.locator(".reply .note", has_text="shortened to fit")
    await chat.attach_files(file)
    for question in ("Summarise this", "And unit 7?", "And unit 8?"):
        await chat.send_and_wait(question)
        await expect(notes).to_have_count(1)
        assert "Shortened to fit" in str(model.requests[-1])
    await chat.attach_files(file)
    await chat.send_and_wait("Here it is again")
    await expect(notes).to_have_count(2)


async def test_a_long_history_is_reported_once_and_each_long_message_every_time(open_chat):
    chat = await open_chat("input.merge_seconds = 0", capabilities=SMALL_CONTEXT)
    for question in (LONG_TEXT[:20_000], LONG_TEXT[-20_000:], "And?", "And then?"):
        await chat.send_and_wait(question)
    notes = chat.page.locator(".reply .note")
    await expect(notes.filter(has_text="The conversation is long")).to_have_count(1)
    await expect(notes.filter(has_text="The message is too long")).to_have_count(2)


async def test_a_recording_is_playable_and_retried_after_an_outage(open_chat, external_site, model):
    chat = await open_chat("input.merge_seconds = 0", **build_microphone_options())
    external_site.transcription_status = 503
    await record_audio(chat)
    await chat.get_button("Send the recording").click()
    notes = chat.page.locator(".user .note span")
    await expect(chat.replies).to_have_text(["Hello there."])
    await expect(notes).to_have_text(["The recording could not be transcribed."])
    await chat.page.reload()
    player = chat.page.get_by_label("Voice message", exact=True)
    await player.evaluate("(audio) => audio.play()")
    await expect(player).not_to_have_js_property("currentTime", 0)

    external_site.transcription_status = 200
    await chat.get_button("Try again").click()
    await expect(chat.replies).to_have_text(["Hello there."] * 2)
    assert model.get_user_text().endswith(TRANSCRIPT)
    for _ in range(2):
        await expect(chat.user_messages).to_have_text([TRANSCRIPT])
        await expect(notes).to_have_count(0)
        await chat.page.reload()
