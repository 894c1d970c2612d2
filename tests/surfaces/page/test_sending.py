"""Sending, bursts, stop and retry, and recovery from a reload or a network failure."""

import asyncio

from playwright.async_api import expect

from tests.support.browser import ChatView
from tests.support.server import wait_until
from tests.support.vendor_servers.server import Reply
from tests.surfaces.page.parts import DISABLE_LONG_TIMERS_SCRIPT, TEXT_FILE

NETWORK_ERROR = "net::ERR_"


async def test_a_burst_keeps_its_order_and_gets_one_reply(open_chat, model):
    chat = await open_chat("input.merge_seconds = 600")
    await chat.page.evaluate(DISABLE_LONG_TIMERS_SCRIPT)
    model.enqueue_reply("a draft", asyncio.Event())
    await chat.send_message("one")
    await expect(chat.replies).to_have_text(["a draft"])

    release = asyncio.Event()
    model.respond = lambda _: Reply((release, "the **answer**"))
    await chat.text_input.press_sequentially("two\nthree\nfour\n")
    await wait_until(lambda: model.get_user_text() == "one\ntwo\nthree\nfour")
    await expect(chat.replies).to_have_text([""])
    release.set()

    await expect(chat.replies.locator("strong")).to_have_text(["answer"])
    await expect(chat.page.locator(".message").last).to_contain_text("the answer")
    await expect(chat.user_messages).to_have_text(["one", "two", "three", "four"])
    await expect(chat.page.locator("[aria-live=polite] p")).to_have_text(["the answer"])


async def test_single_turn_keeps_the_draft_until_the_reply_ends(open_chat, model):
    chat = await open_chat('input.send_mode = "single_turn"')
    model.enqueue_reply("first", resume := asyncio.Event(), " reply")
    await chat.send_message("one")
    await expect(chat.replies).to_have_text(["first"])
    await chat.send_message("two")
    await expect(chat.hint).to_contain_text("when the reply ends")
    await expect(chat.get_button("Send")).to_be_disabled()
    await expect(chat.text_input).to_have_value("two")

    resume.set()
    await chat.get_button("Send").click()
    await expect(chat.replies).to_have_text(["first reply", "Hello there."])
    await expect(chat.hint).to_be_empty()


async def test_stop_retry_copy_and_feedback(open_chat, model):
    chat = await open_chat(browser={"permissions": ["clipboard-read", "clipboard-write"]})
    await chat.page.evaluate(DISABLE_LONG_TIMERS_SCRIPT)
    model.enqueue_reply("*Half* a", asyncio.Event())
    await chat.send_message("one")
    await expect(chat.replies).to_have_text(["Half a"])
    await chat.get_button("Stop the reply").click()
    await expect(chat.page.locator(".actions")).to_have_text("Stopped")
    await chat.get_button("Copy").click()
    await expect(chat.get_button("Copied")).to_be_visible()
    assert await chat.page.evaluate("navigator.clipboard.readText()") == "*Half* a"

    model.enqueue_reply(status=400, error="no")
    model.enqueue_reply("```sh\nls -l\n```")
    await chat.send_message("two")
    await chat.get_button("Try again").click()
    await chat.get_button("Copy the code").click()
    await expect(chat.page.locator("pre").get_by_label("Copied")).to_be_visible()
    assert await chat.page.evaluate("navigator.clipboard.readText()") == "ls -l\n"
    async with chat.page.expect_response("**/feedback"):
        await chat.get_button("Good reply").click()

    await chat.page.reload()
    await expect(chat.replies).to_have_text(["Half a", "ls -l"])
    await expect(chat.get_button("Good reply")).to_have_attribute("aria-pressed", "true")


async def test_enter_sends_nothing_during_composition_or_with_shift(open_chat):
    chat = await open_chat()
    await chat.text_input.fill("にほん")
    await chat.text_input.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    await chat.text_input.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    await chat.text_input.press("Shift+Enter")
    await expect(chat.text_input).to_have_value("にほん\n")
    await expect(chat.user_messages).to_have_count(0)


async def test_a_reload_and_a_second_tab_lose_and_double_nothing(open_chat, model):
    chat = await open_chat()
    model.enqueue_reply("Before", resume := asyncio.Event(), " and after.")
    await chat.send_message("one")
    await expect(chat.replies).to_have_text(["Before"])
    await chat.attach_files(TEXT_FILE)
    await expect(chat.chips).to_contain_text("1 KB")
    await chat.text_input.fill("a draft")

    await chat.page.reload()
    second_tab = ChatView(await chat.who.open_tab(chat.site.url))
    for view in (chat, second_tab):
        await expect(view.replies).to_have_text(["Before"])
    resume.set()
    await expect(chat.get_button("Copy")).to_be_visible()
    await expect(chat.text_input).to_have_value("a draft")
    await chat.text_input.press("Enter")
    await wait_until(lambda: "4711" in model.get_user_text())
    for view in (chat, second_tab):
        await expect(view.user_messages).to_have_text(["one", "a draft"])
        await expect(view.replies).to_have_text(["Before and after.", "Hello there."])


async def test_a_message_whose_response_is_lost_is_resent_once_and_in_order(open_chat, model):
    chat = await open_chat("input.merge_seconds = 0")
    chat.who.allow_errors(NETWORK_ERROR)
    await chat.send_and_wait("zero")

    async def drop_response(route):
        await route.fetch()
        await route.abort()

    await chat.page.route("**/events*", lambda route: route.abort())
    await chat.page.reload()
    await expect(chat.replies).to_have_count(1)
    await chat.page.route("**/messages", drop_response)
    await chat.send_message("one")
    await chat.send_message("two")
    await expect(chat.page.get_by_text("Waiting to send…")).to_be_visible()
    await expect(chat.page.get_by_text("Reconnecting…")).to_be_visible()

    await chat.page.unroute_all(behavior="ignoreErrors")
    await chat.page.reload()
    await expect(chat.replies).to_have_text(["Hello there."] * 3)
    await expect(chat.user_messages).to_have_text(["zero", "one", "two"])
    assert [model.get_user_text(n) for n in range(len(model.requests))] == ["zero", "one", "two"]


async def test_a_stream_that_is_cut_resumes_in_the_middle_of_a_reply(
    start_server, create_profile, model
):
    site, writers = await start_server("access.anonymous = true"), []

    async def copy_stream(reader, writer):
        writers.append(writer)
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def proxy_connection(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", int(site.url.rpartition(":")[2]))
        await asyncio.gather(
            copy_stream(reader, upstream[1]),
            copy_stream(upstream[0], writer),
            return_exceptions=True,
        )

    def abort_connections():
        for writer in writers:
            writer.transport.abort()

    proxy_server, browser_profile = (
        await asyncio.start_server(proxy_connection, "127.0.0.1", 0),
        await create_profile(),
    )
    browser_profile.allow_errors(NETWORK_ERROR)
    chat = ChatView(
        await browser_profile.open_tab(
            f"http://127.0.0.1:{proxy_server.sockets[0].getsockname()[1]}"
        )
    )
    resume_middle, resume_end = asyncio.Event(), asyncio.Event()
    model.enqueue_reply("One 😀.\n\n- a\n- **b", resume_middle, "**\n- c", resume_end, "\n\nEnd.")
    await chat.send_message("Go")
    await expect(chat.replies.locator("li")).to_have_text(["a", "**b"])
    abort_connections()
    resume_middle.set()
    await expect(chat.replies.locator("li")).to_have_text(["a", "b", "c"])
    abort_connections()
    resume_end.set()
    await expect(chat.get_button("Copy")).to_be_visible()
    await expect(chat.replies.locator("p, li")).to_have_text(["One 😀.", "a", "b", "c", "End."])
    await chat.page.close()
    proxy_server.close()
    abort_connections()


async def test_a_refused_message_says_why_and_can_be_edited(open_chat):
    chat = await open_chat()
    chat.who.allow_errors("429")
    await chat.send_and_wait("one")
    await chat.page.route(
        "**/messages",
        lambda route: route.fulfill(
            status=429,
            headers={"retry-after": "9000"},
            json={"error": {"code": "rate_limited", "message": "Enough for today."}},
        ),
    )
    await chat.send_message("two")
    await expect(chat.page.locator(".user .note")).to_contain_text("Enough for today.")
    await chat.get_button("Edit").click()
    await expect(chat.text_input).to_have_value("two")
    await expect(chat.user_messages).to_have_text(["one"])


async def test_past_conversations_are_listed_opened_and_deleted(open_chat):
    chat = await open_chat()
    chat.who.allow_errors("404")
    await chat.send_and_wait("about brakes")
    await chat.get_button("New conversation").click()
    await expect(chat.user_messages).to_have_count(0)
    await chat.send_and_wait("about tyres")
    second_tab = ChatView(await chat.who.open_tab(chat.site.url))
    await expect(second_tab.user_messages).to_have_text(["about tyres"])

    await chat.get_button("Conversations").click()
    entries = chat.page.locator(".entries b")
    await expect(entries).to_have_text(["about tyres", "about brakes"])
    await chat.get_button("Delete about tyres").click()
    await chat.get_button("Delete").click()
    await expect(entries).to_have_text(["about brakes"])
    await entries.click()
    await expect(chat.user_messages).to_have_text(["about brakes"])
    await expect(second_tab.page.get_by_text("How can I help?")).to_be_visible()
    assert len(await chat.site.engine.conversations("support")) == 1
