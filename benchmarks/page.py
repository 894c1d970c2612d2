"""The chat page in Chromium: its size, a long conversation, and long replies.

The model is a loopback server that writes four words every two milliseconds, so that what is
measured is the page and its server.
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from playwright.async_api import expect

from benchmarks.report import print_goal, print_table, print_time_goal
from tests.support.browser import ChatView, launch_chromium, open_profile
from tests.support.long_replies import REPLY_BUILDERS, split_tokens
from tests.support.scripted import ScriptedModel
from tests.support.server import ApiClient, build_settings, serve_asgi_app
from tests.support.vendor_servers.connect import KEY_VARIABLE
from tests.support.vendor_servers.server import KEY
from vaiven import Engine, create_app
from vaiven.output.incremental_html import IncrementalHtmlRenderer

AGENT_SETTINGS = (
    "access = { anonymous = true, visitor_per_minute = 9999, address_per_minute = 9999 }"
)
MESSAGE_COUNT = 500
LOAD_COUNT = 5
WAIT_FOR_MESSAGES_SCRIPT = """async (count) => {
    const root = () => document.querySelector("vaiven-chat")?.shadowRoot;
    const frame = () => new Promise(requestAnimationFrame);
    while ((root()?.querySelectorAll(".message").length ?? 0) < count) {
        if (count > 1) root()?.querySelector(".earlier")?.click();
        await frame();
    }
    await frame();
    return performance.now();
}"""


async def measure_asset_sizes(url):
    async with ApiClient(url) as client:
        responses = [await client.get(path) for path in ("/widget.js", "/chat/support")]
    rows = [
        (
            response.url.path,
            f"{len(response.content):,}",
            f"{int(response.headers['content-length']):,}",
        )
        for response in responses
    ]
    print_table(("File", "Bytes", "Bytes sent"), rows)
    widget_bytes = int(responses[0].headers["content-length"])
    print_goal(
        "The widget, gzipped", "under 30 KB", f"{widget_bytes / 1000:.1f} KB", widget_bytes < 30_000
    )


async def measure_page_load(chat, engine, model):
    model.enqueue_reply(reply_text := REPLY_BUILDERS["article"](120))
    await chat.send_and_wait("Question 0")
    (record,) = await engine.conversations("support")
    conversation = await engine.conversation(record.id)
    for number in range(1, MESSAGE_COUNT // 2):
        model.enqueue_reply(reply_text)
        await conversation.reply(await conversation.send(f"Question {number}"))
    rows = []
    for label, count in (("newest messages on screen", 1), ("all of them loaded", MESSAGE_COUNT)):
        times = []
        for _ in range(LOAD_COUNT):
            await chat.page.reload(wait_until="commit")
            times.append(await chat.page.evaluate(WAIT_FOR_MESSAGES_SCRIPT, count))
        rows.append((label, f"{statistics.median(times):.0f}", f"{max(times):.0f}"))
        if count == 1:
            print_time_goal(
                f"A {MESSAGE_COUNT}-message conversation opens", 1, statistics.median(times) / 1000
            )
    print_table(
        (f"Opening {MESSAGE_COUNT} messages, from navigation", "Median ms", "Slowest ms"), rows
    )


def measure_rendering_seconds(tokens):
    """Return the worst-case CPU seconds, with one render per token."""
    renderer, start_time = IncrementalHtmlRenderer(), time.process_time()
    for token in tokens:
        renderer.feed(token)
    renderer.finish("".join(tokens))
    return time.process_time() - start_time


async def measure_streaming(chat, model):
    cdp_session, received_sizes = await chat.page.context.new_cdp_session(chat.page), []
    cdp_session.on("Network.dataReceived", lambda chunk: received_sizes.append(chunk["dataLength"]))
    for domain in ("Network", "Performance"):
        await cdp_session.send(f"{domain}.enable")

    async def get_task_seconds():
        metrics = (await cdp_session.send("Performance.getMetrics"))["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    rows = []
    for shape in ("article", "paragraph", "list", "table", "code", "quotation"):
        for word_count in (1000, 10_000):
            tokens = split_tokens(text := REPLY_BUILDERS[shape](word_count), 24)
            model.enqueue_reply(*(step for token in tokens for step in (token, 0.002)))
            await chat.get_button("New conversation").click()
            received_sizes.clear()
            initial_task_seconds = await get_task_seconds()
            await chat.send_message("Go")
            # A role locator would repeatedly traverse the reply in the measured thread.
            await expect(chat.page.locator(".actions .good")).to_be_attached(timeout=120_000)
            cost = (
                sum(received_sizes),
                (await get_task_seconds() - initial_task_seconds) * 1000,
                measure_rendering_seconds(tokens) * 1000,
            )
            rows.append((shape, *(f"{n:,.0f}" for n in (word_count, len(text), *cost))))
    columns = ("Words", "Markdown bytes", "Bytes received", "Browser ms", "Rendering CPU ms")
    print_table(("Reply", *columns), rows)


async def main(temp_directory):
    os.environ[KEY_VARIABLE] = KEY
    async with ScriptedModel() as model:
        (path := temp_directory / "vaiven.toml").write_text(
            build_settings(model, AGENT_SETTINGS), encoding="utf-8"
        )
        app = create_app(Engine(path, temp_directory / "data"))
        async with (
            serve_asgi_app(app) as url,
            launch_chromium() as browser,
            open_profile(browser) as browser_profile,
        ):
            await measure_asset_sizes(url)
            chat = ChatView(await browser_profile.open_tab(url))
            await measure_page_load(chat, app.engine, model)
            await measure_streaming(chat, model)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_path:
        asyncio.run(main(Path(temp_path)))
