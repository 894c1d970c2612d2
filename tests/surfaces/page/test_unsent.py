"""Drafts, queued messages and files that cannot be sent: none is lost, and none blocks the rest."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.browser import ChatView
from tests.support.server import wait_until
from tests.surfaces.page.parts import (
    ANONYMOUS_ACCESS,
    NARROW_PHONE,
    TEXT_FILE,
    TRANSCRIPT,
    build_widget_script,
    generate_tone,
)
from tests.surfaces.page.test_files_and_voice import build_microphone_options, record_audio

NETWORK_ERROR = "net::ERR_"
WAITING_LABEL = "Waiting to send…"


async def open_tab(chat, url=None):
    tab = ChatView(await chat.who.open_tab(url or chat.site.url))
    tab.site, tab.who = chat.site, chat.who
    return tab


async def open_conversation(chat, title):
    await chat.get_button("Conversations").click()
    await chat.page.locator(".entries b", has_text=title).click()


async def block_posts(chat, pattern="**/messages"):
    chat.who.allow_errors(NETWORK_ERROR)
    await chat.page.route(pattern, lambda route: route.abort())


async def queue_message(chat, text, pattern="**/messages"):
    await block_posts(chat, pattern)
    await chat.send_message(text)
    await expect(chat.page.get_by_text(WAITING_LABEL)).to_be_visible()


async def test_a_dropped_directory_is_refused_and_blocks_nothing(open_chat, tmp_path):
    chat = await open_chat()
    (directory := tmp_path / "invoices").mkdir()
    await chat.text_input.fill("Hello")
    session = await chat.who.context.new_cdp_session(chat.page)
    data = {"items": [], "files": [str(directory)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": 200, "y": 200, "data": data}
        await session.send("Input.dispatchDragEvent", event)
    await expect(chat.chips).to_contain_text("This is a folder")
    await chat.get_button("Remove invoices").click()
    await chat.send_and_wait("Hello")


async def test_a_file_deleted_before_its_upload_is_refused(open_chat, tmp_path):
    chat = await open_chat()
    (path := tmp_path / "gone.txt").write_text("The code is 4711.")
    picker = chat.page.locator("input.files")
    await picker.evaluate("(input) => { window.pick = input.onchange; input.onchange = null }")
    await picker.set_input_files(path)
    path.unlink()
    # The message is queued before the failure is known.
    await chat.text_input.fill("With a file")
    await chat.text_input.evaluate(
        "(field) => { pick(); field.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'})) }"
    )
    await expect(chat.page.locator(".user .failure")).to_contain_text("no longer there")
    await chat.send_and_wait("A later message")


async def test_a_refusal_is_in_view_on_a_phone_and_send_asks_first(open_chat, model):
    chat = await open_chat("input.max_attachments = 5", browser=NARROW_PHONE)
    chat.who.allow_errors("415")
    notes = [(f"a rather long file name number {n}.txt", *TEXT_FILE[1:]) for n in range(4)]
    await chat.attach_files(*notes, ("odd.bin", "application/octet-stream", bytes(range(256))))
    await expect(chat.chips.get_by_text("1 KB")).to_have_count(4)
    await expect(chat.page.locator(".refused small")).to_be_in_viewport(ratio=1)

    await chat.text_input.fill("All of these")
    await chat.get_button("Send").tap()
    await expect(chat.hint).to_contain_text("odd.bin cannot be sent.")
    await expect(chat.user_messages).to_have_count(0)
    await chat.get_button("Send the rest").tap()
    await expect(chat.replies).to_have_text(["Hello there."])
    assert model.get_user_text().count("4711") == 4


async def test_an_oversized_file_shows_the_limit_of_its_type(open_chat):
    limits = "[limits]\nimage_mb = 1\ndocument_mb = 2\naudio_mb = 2\nfile_mb = 2\nvideo_mb = 3"
    chat = await open_chat("input.max_attachments = 9", extra_toml=limits)
    limits_by_name = {"scan.PDF": 2, "photo.heic": 1, "clip.mp4": 3, "unknown": 3}
    await chat.attach_files(
        *((name, "application/x-other", bytes(2**22)) for name in limits_by_name)
    )
    await expect(chat.chips.locator("small")).to_have_text(
        [f"Larger than the limit of {limit} MB." for limit in limits_by_name.values()]
    )


@pytest.mark.parametrize("reload", [False, True])
async def test_a_new_conversations_draft_survives_opening_another(open_chat, model, reload):
    chat = await open_chat()
    await chat.send_and_wait("about brakes")
    await chat.get_button("New conversation").click()
    await chat.attach_files(TEXT_FILE)
    await chat.text_input.fill("What is the code?")
    await expect(chat.chips).to_contain_text("1 KB")
    await open_conversation(chat, "about brakes")
    if reload:
        await chat.page.reload()
    await expect(chat.user_messages).to_have_text(["about brakes"])
    await expect(chat.chips).to_have_count(0)

    await chat.get_button("New conversation").click()
    await expect(chat.text_input).to_have_value("What is the code?")
    await chat.text_input.press("Enter")
    await expect(chat.replies).to_have_text(["Hello there."])
    assert "4711" in model.get_user_text()
    await chat.get_button("New conversation").click()
    await expect(chat.user_messages).to_have_count(0)
    await expect(chat.text_input).to_have_value("")


async def test_a_draft_and_a_queued_message_outlive_their_tab(open_chat):
    chat = await open_chat("input.merge_seconds = 0")
    await chat.send_and_wait("one")
    await queue_message(chat, "two")
    await chat.text_input.fill("a draft")
    await chat.page.close()

    tab = await open_tab(chat)
    await expect(tab.replies).to_have_text(["Hello there."] * 2)
    await expect(tab.user_messages).to_have_text(["one", "two"])
    await expect(tab.text_input).to_have_value("a draft")


async def test_a_queued_recording_outlives_its_tab(open_chat):
    chat = await open_chat('input.attachments = "off"')
    await block_posts(chat, "**/files")
    await chat.attach_files(
        ("note.wav", "audio/wav", generate_tone()), button_name="Send an audio file"
    )
    await chat.get_button("Send").click()
    await expect(chat.page.locator(".user").get_by_text(WAITING_LABEL)).to_be_visible()
    count_cached = "caches.open('vaiven').then((cache) => cache.keys()).then((keys) => keys.length)"
    async with asyncio.timeout(30):
        while not await chat.page.evaluate(count_cached):
            await asyncio.sleep(0.05)
    await chat.page.close()

    tab = await open_tab(chat)
    await expect(tab.replies).to_have_text(["Hello there."])
    await expect(tab.page.locator(".user .spoken")).to_have_count(1)
    assert await tab.page.evaluate(count_cached) == 0


async def test_a_queued_message_is_sent_while_another_conversation_is_open(open_chat, model):
    chat = await open_chat()
    await chat.send_and_wait("about brakes")
    await chat.get_button("New conversation").click()
    await queue_message(chat, "about tyres")
    await open_conversation(chat, "about brakes")
    await open_conversation(chat, "about tyres")
    await expect(chat.page.get_by_text(WAITING_LABEL)).to_be_visible()
    await open_conversation(chat, "about brakes")
    await chat.page.reload()
    await expect(chat.user_messages).to_have_text(["about brakes"])

    await chat.page.unroute_all(behavior="ignoreErrors")
    await wait_until(lambda: model.get_user_text() == "about tyres", 30)
    await open_conversation(chat, "about tyres")
    await expect(chat.replies).to_have_text(["Hello there."])
    await expect(chat.user_messages).to_have_text(["about tyres"])


async def test_another_tab_sends_a_queued_message_only_after_its_tab_closes(open_chat, model):
    chat = await open_chat()
    await queue_message(chat, "Order it", "**/conversations")
    tab = await open_tab(chat)
    await expect(tab.page.get_by_text("How can I help?")).to_be_visible()
    await expect(tab.user_messages).to_have_count(0)

    await chat.page.close()
    await expect(tab.replies).to_have_text(["Hello there."])
    assert len(await chat.site.engine.conversations("support")) == len(model.requests) == 1


async def test_a_closed_widget_sends_what_a_closed_tab_left(
    start_server, create_profile, external_site, model
):
    site, browser_profile = (
        await start_server(f'{ANONYMOUS_ACCESS}access.origins = ["{external_site.url}"]'),
        await create_profile(),
    )
    external_site.set_home_page(build_widget_script(site))
    chat = ChatView(await browser_profile.open_tab(external_site.url))
    chat.who = browser_profile
    await chat.get_button("Open the chat").click()
    await queue_message(chat, "Order it")
    await chat.page.close()
    await browser_profile.open_tab(external_site.url)
    await wait_until(lambda: model.requests, 30)
    assert model.get_user_text() == "Order it"


@pytest.mark.parametrize(("days", "expected_draft"), [(2, "Order it"), (8, "")])
async def test_an_old_queued_message_becomes_a_draft_and_then_expires(
    open_chat, model, days, expected_draft
):
    chat = await open_chat()
    await queue_message(chat, "Order it")
    await chat.page.close()
    await chat.who.context.add_init_script(
        f"const now = Date.now; Date.now = () => now() + {days} * 86400e3"
    )
    tab = await open_tab(chat)
    await expect(tab.page.get_by_text("How can I help?")).to_be_visible()
    await expect(tab.text_input).to_have_value(expected_draft)
    assert model.requests == []


async def test_tabs_keep_their_own_drafts_and_drop_a_copy_that_was_sent(open_chat):
    chat = await open_chat()
    await chat.text_input.fill("first")
    duplicate_tab = await open_tab(chat)
    await expect(duplicate_tab.text_input).to_have_value("first")
    await chat.send_and_wait("first")
    await expect(duplicate_tab.text_input).to_have_value("")

    await chat.text_input.fill("mine")
    other_tab = await open_tab(chat)
    await other_tab.text_input.fill("theirs")
    await chat.page.reload()
    await expect(chat.text_input).to_have_value("mine")
    await expect(other_tab.text_input).to_have_value("theirs")


async def test_a_recording_continues_into_a_new_conversation(open_chat):
    chat = await open_chat(**build_microphone_options())
    await chat.send_and_wait("one")
    await record_audio(chat)
    await chat.get_button("New conversation").click()
    await expect(chat.page.get_by_role("timer")).to_be_visible()
    await block_posts(chat, "**/files")
    await chat.get_button("Send the recording").click()
    await expect(chat.page.locator(".user .chip b")).to_have_text("Voice message")
    await chat.page.unroute_all(behavior="ignoreErrors")
    await expect(chat.user_messages).to_have_text([TRANSCRIPT])
