"""Outbound replies respect each app's markup, length, format and rate limits."""

import asyncio
import io

import pytest
from PIL import Image

from tests.support.files import create_image, create_pdf
from tests.support.server import wait_until
from tests.surfaces.channels.helpers import PUBLIC_URL_SETTING, TTS_SETTINGS, wait_for_deliveries
from vaiven import Attachment, ToolResult

TOOL = '[tools.give]\ntype = "python"\nfunction = "tests.surfaces.channels.test_outbound:send_file"'
EMPTY_ZIP = b"PK\x05\x06" + bytes(18)


def send_file(name: str):
    """Send the user a file."""
    Image.new("RGB", (64, 64), "red").save(bitmap := io.BytesIO(), "BMP")
    files = {"a.bmp": bitmap.getvalue(), "a.pdf": create_pdf(["40"]), "a.zip": EMPTY_ZIP}
    return ToolResult("done", for_person=[Attachment(name, files[name])])


@pytest.fixture
def deliver_file(start_channel, app, model):
    """A function that makes a tool return the file `name`, and returns the message delivered."""

    async def deliver(name, **toml_fragments):
        site = await start_channel('tools = ["give"]', extra_toml=TOOL, **toml_fragments)
        model.enqueue_reply(calls=(("give", {"name": name}),))
        model.enqueue_reply("Here.")
        await app.send_text("Send it")
        assert (await wait_for_deliveries(site, app))[0] == "Here."
        [file] = app.sent_messages[1:]
        return file

    return deliver


async def test_markdown_becomes_the_apps_own_markup(start_channel, app, model):
    site = await start_channel()
    model.enqueue_reply(
        "# Chains\n\n**Worn** at _0.5_ < 1 & `x<y`, [see](https://a.example/?b&c)\n\n- ~~a~~"
    )
    await app.send_text("Hi")
    await wait_for_deliveries(site, app)
    expected = {
        "telegram": "<b>Chains</b>\n\n<b>Worn</b> at <i>0.5</i> &lt; 1 &amp; <code>x&lt;y</code>, "
        '<a href="https://a.example/?b&amp;c">see</a>\n\n• <s>a</s>',
        "whatsapp": "*Chains*\n\n*Worn* at _0.5_ < 1 & `x<y`, "
        "see (https://a.example/?b&c)\n\n• ~a~",
    }
    assert [message.markup for message in app.sent_messages] == [expected[app.kind]]


async def test_a_long_reply_is_cut_between_words_and_each_piece_closes_its_marks(
    start_channel, app, model
):
    site, words = await start_channel(), [f"🚲{number}" for number in range(1500)]
    model.enqueue_reply(f"**{' '.join(words)}**")
    await app.send_text("Hi")
    chunks = await wait_for_deliveries(site, app)
    assert len(chunks) == 3
    assert [word for chunk in chunks for word in chunk.replace("*", "").split()] == words
    opening, closing = {"telegram": ("<b>", "</b>"), "whatsapp": ("*", "*")}[app.kind]
    for message in app.sent_messages:
        assert message.markup.startswith(opening) and message.markup.strip().endswith(closing)


@pytest.mark.slow
async def test_throttling_is_waited_out_and_nothing_is_repeated(start_channel, app, model):
    site, app.burst_size = await start_channel('page.privacy_notice = "We keep chats."'), 1
    model.enqueue_reply("a" * 4000, "\n\n", "b" * 4000)
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["We keep chats.", "a" * 4000, "b" * 4000]
    assert app.throttled_count > 0


async def test_a_restart_resumes_after_the_pieces_that_were_sent(start_channel, app, model):
    site = await start_channel()
    app.response_allowed.clear()
    model.enqueue_reply("a" * 4000, "\n\n", "b" * 4000)
    await app.send_text("Hi")
    await app.wait_for_messages(1)
    closing = asyncio.create_task(site.engine.close())
    await wait_until(lambda: not site.engine.started)
    app.response_allowed.set()
    await closing
    assert app.texts == ["a" * 4000]
    assert await wait_for_deliveries(await start_channel(), app) == ["a" * 4000, "b" * 4000]


async def test_an_outage_of_the_app_keeps_replies_in_order(start_channel, app):
    site, app.is_down = await start_channel('input.send_mode = "single_turn"'), True
    await app.send_text("one")
    await app.send_text("two")
    await wait_until(lambda: app.failure_count >= 3)
    app.is_down = False
    assert await wait_for_deliveries(site, app) == ["Re: one", "Re: two"]


async def test_a_failed_reply_is_an_apology_and_not_its_draft(start_channel, app, model):
    site = await start_channel()
    model.enqueue_reply("Half", error="boom")
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == [
        "Sorry, I couldn't answer. Please try again later."
    ]


async def test_speech_follows_the_text_as_a_voice_note(start_channel, app):
    site = await start_channel(TTS_SETTINGS)
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["Re: Hi", "voice"]
    assert (
        app.sent_messages[1].file.startswith(b"OggS") and b"OpusHead" in app.sent_messages[1].file
    )


async def test_the_text_arrives_when_speech_fails(start_channel, app, speech_service):
    site, speech_service.status = await start_channel(TTS_SETTINGS), 400
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["Re: Hi", "The reply could not be spoken."]


async def test_a_models_picture_is_sent_as_one(start_channel, app, model):
    site = await start_channel()
    model.enqueue_reply("Here.", image=create_image("3"))
    await app.send_text("Draw it")
    assert await wait_for_deliveries(site, app) == ["Here.", "image"]
    assert app.sent_messages[1].file == create_image("3")


async def test_a_picture_that_the_app_cannot_show_is_converted(deliver_file):
    message = await deliver_file("a.bmp")
    assert message.kind == "image" and Image.open(io.BytesIO(message.file)).format in (
        "JPEG",
        "PNG",
    )


async def test_a_document_keeps_its_name(deliver_file):
    message = await deliver_file("a.pdf")
    assert (message.kind, message.name, message.file[:4]) == ("document", "a.pdf", b"%PDF")


async def test_a_file_that_the_app_does_not_carry_goes_as_a_link(deliver_file, app):
    message = await deliver_file("a.zip", server=PUBLIC_URL_SETTING)
    if app.kind == "telegram":
        assert message.file == EMPTY_ZIP
    else:
        assert message.text.startswith("a.zip\nhttps://bot.example/api/files/")
