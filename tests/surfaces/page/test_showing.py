"""Reply rendering, accessibility and XSS protection."""

import asyncio
import json

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.speech.sounds import write_video
from tests.support.browser import PHONE_OPTIONS, ChatView, find_accessibility_violations
from tests.support.long_replies import REPLY_BUILDERS, split_tokens
from tests.surfaces.page.parts import TEXT_FILE, build_image_file, generate_tone
from vaiven.core.parts import Notice
from vaiven.output.html import render_markdown

XSS_PAYLOAD = "<img src=x onerror=alert(1)><script>alert(2)</script>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(3)"><text>A drawing</text></svg>'
PAGE_SETTINGS = """
page.title = "Rueda"
page.greeting = "Ask about bikes."
page.starters = ["Opening hours?"]
page.privacy_notice = "Kept for 30 days."
page.accent = "#ffd60a"
"""
RICH_MARKDOWN = "# Tubes\n\n| a | b |\n|---|--:|\n| " + "wide" * 40 + " | 1 |\n\n```\n" + "x" * 200
RICH_MARKDOWN += "\n```\n\n> [More](https://example.com)\n\n- مرحبا"
HTML_WITHOUT_BUTTONS_SCRIPT = """(markup) => {
    const copy = markup.cloneNode(true);
    copy.querySelectorAll("button").forEach((button) => button.remove());
    return copy.innerHTML;
}"""
SCROLL_DISTANCE_SCRIPT = "(view) => view.scrollHeight - view.clientHeight - view.scrollTop"


def write_stock_tool(tmp_path, label="Checking stock"):
    (tmp_path / "photo.png").write_bytes(build_image_file()[2])
    (tmp_path / "bell.wav").write_bytes(generate_tone())
    write_video(tmp_path / "clip.webm", [(Image.new("RGB", (64, 48)), 1)])
    (tmp_path / "drawing.svg").write_bytes(SVG)
    (tmp_path / "shop.py").write_text(
        "from pathlib import Path\nfrom vaiven import ToolResult\n"
        "def stock():\n"
        "    names = ('photo.png', 'bell.wav', 'clip.webm', 'drawing.svg')\n"
        "    return ToolResult('3', ['*In stock*', *map(Path(__file__).with_name, names)])\n"
    )
    return (
        f'[tools.stock]\ntype = "python"\nfunction = "shop.py:stock"\nlabel = {json.dumps(label)}\n'
    )


async def test_long_blocks_stream_into_the_same_page_as_a_whole_reply(open_chat, model):
    chat = await open_chat()
    text = "\n\n".join(
        generate_text(200).strip() + "\n\n---" for generate_text in REPLY_BUILDERS.values()
    )
    timed_steps = [step for token in split_tokens(text, 150) for step in (token, 0.02)]
    model.enqueue_reply(
        "First.\n\nThen\n\n", resume := asyncio.Event(), *timed_steps, finish := asyncio.Event()
    )
    await chat.send_message("Go")
    first_block = await chat.replies.get_by_text("First.").element_handle()
    resume.set()
    await expect(chat.replies.locator("blockquote + hr")).to_be_attached()
    assert await chat.replies.evaluate(HTML_WITHOUT_BUTTONS_SCRIPT) == render_markdown(
        f"First.\n\nThen\n\n{text}"
    )
    finish.set()
    await expect(chat.get_button("Copy")).to_be_visible()
    assert await first_block.evaluate("(node) => node.isConnected"), (
        "a closed block is never redrawn"
    )


async def test_autoscroll_runs_only_while_the_user_is_at_the_bottom(open_chat, model):
    chat = await open_chat()
    model.enqueue_reply(
        "line\n\n" * 60, resume := asyncio.Event(), "more\n\n" * 30, "[r]\n\n[r]: tel:1"
    )
    await chat.send_message("Go")
    scroller = chat.page.locator(".scroller")
    await expect(chat.replies.locator("p").nth(59)).to_be_in_viewport()
    await scroller.evaluate("(view) => view.scrollTop = 100")
    await expect(chat.get_button("Go to the latest message")).to_be_visible()
    resume.set()
    await expect(chat.replies.locator("a")).to_have_attribute("href", "tel:1")
    await expect(scroller).to_have_js_property("scrollTop", 100)
    await chat.get_button("Go to the latest message").click()
    assert await scroller.evaluate(SCROLL_DISTANCE_SCRIPT) < 2


async def test_earlier_messages_load_above_without_moving_the_page(start_server, create_profile):
    site = await start_server("input.merge_seconds = 0")
    visitor = await site.create_visitor_client(user="ana")
    api_chat = await (await site.create_key_client()).create_chat(user="ana")
    for index in range(35):
        await api_chat.send_and_wait(f"question {index}")
    browser_profile = await create_profile()
    chat = ChatView(
        await browser_profile.open_tab(f"{site.url}/chat/support#token={visitor.bearer}")
    )
    await chat.get_button("Conversations").click()
    await chat.page.get_by_text("question 0").click()
    await expect(chat.user_messages.last).to_be_in_viewport()
    await expect(chat.user_messages).to_have_count(30)
    await chat.page.locator(".scroller").evaluate("(view) => view.scrollTop = 0")
    await expect(chat.user_messages).to_have_text([f"question {index}" for index in range(35)])
    await expect(chat.user_messages.nth(5)).to_be_in_viewport()
    await expect(chat.user_messages.first).not_to_be_in_viewport()
    assert "token" not in chat.page.url


@pytest.mark.parametrize("shows_status", [True, False])
async def test_tool_and_workflow_status_and_files_appear_in_place(
    open_chat, model, tmp_path, shows_status
):
    workflow = '[workflows.order]\nlabel = "Ordering"\n[workflows.order.steps.only]\n'
    workflow += 'type = "template"\ntext = "ok"\nanswer = true\nlabel = "Packing"'
    toml_flag = json.dumps(shows_status)
    agent = f'tools = ["stock", "order"]\noutput.show_tool_status = {toml_flag}\n'
    agent += f"output.show_workflow_status = {toml_flag}"
    chat = await open_chat(
        agent, capabilities="calls_tools = true", extra_toml=write_stock_tool(tmp_path) + workflow
    )
    model.enqueue_reply(calls=(("stock", {}),))
    model.enqueue_reply(calls=(("order", {}),))
    await chat.send_and_wait("Any tubes?")
    await expect(chat.page.locator(".reply").get_by_text("In stock")).to_have_text(["In stock"])
    steps = ["Checking stock: done", "Ordering: done", "Packing: done"]
    await expect(chat.page.locator(".step")).to_have_text(steps if shows_status else [])
    await expect(chat.page.get_by_alt_text("photo.png")).to_have_js_property("naturalWidth", 320)
    await expect(chat.page.locator(".reply audio")).to_have_js_property("duration", 1)
    await expect(chat.page.locator(".reply video")).to_have_js_property("videoWidth", 64)
    await expect(chat.page.get_by_role("link", name="drawing.svg")).to_be_visible()


@pytest.mark.parametrize("surface", ["page", "widget"])
async def test_script_and_html_stay_text(open_chat, model, tmp_path, external_site, surface):
    quoted_payload = json.dumps(XSS_PAYLOAD)
    agent = (
        'tools = ["stock"]\noutput.show_tool_status = true\naccess.origins = '
        f'["{external_site.url}"]\n'
    )
    agent += (
        "input.max_attachments = 2\npage = "
        f"{{title = {quoted_payload}, starters = [{quoted_payload}]}}"
    )
    chat = await open_chat(
        agent, capabilities="calls_tools = true", extra_toml=write_stock_tool(tmp_path, XSS_PAYLOAD)
    )
    if surface == "widget":
        # This page has no Content-Security-Policy, so only the chat's escaping blocks scripts.
        external_site.set_home_page(
            f'<script src="{chat.site.url}/widget.js" data-agent="support"></script>'
        )
        await chat.page.goto(external_site.url)
        await chat.get_button("Open the chat").click()
    model.enqueue_reply(calls=(("stock", {}),))
    model.enqueue_reply(
        f"{XSS_PAYLOAD} [x](javascript:alert(4)) ![pixel]({external_site.url}/remote.png)"
    )
    name = "<img src=x onerror=alert(5)>.txt"
    await chat.attach_files((name, *TEXT_FILE[1:]), ("sketch.svg", "image/svg+xml", SVG))
    await chat.send_and_wait(XSS_PAYLOAD)

    for container in (
        chat.user_messages,
        chat.replies,
        chat.page.locator(".step"),
        chat.page.locator(".title"),
    ):
        await expect(container).to_contain_text(XSS_PAYLOAD)
    await expect(chat.page.locator(".user .chip b").first).to_contain_text("onerror=alert(5)")
    await expect(
        chat.page.locator(".app :is(script, [onerror], [href^=javascript])")
    ).to_have_count(0)
    for svg_name in ("sketch.svg", "drawing.svg"):
        async with chat.page.expect_download():
            await chat.page.get_by_role("link", name=svg_name).click()

    allowed_origins = (chat.site.url, external_site.url) if surface == "widget" else chat.site.url
    assert all(url.startswith(allowed_origins) for url in chat.who.requests)
    assert "/remote.png" not in dict(external_site.fetched_requests)
    await chat.replies.get_by_text("Show image from 127.0.0.1").click()
    await expect(chat.page.get_by_alt_text("pixel")).to_have_js_property("naturalWidth", 320)
    assert dict(external_site.fetched_requests)["/remote.png"] is None


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
async def test_a_small_phone_has_no_overflow_or_accessibility_fault(open_chat, model, color_scheme):
    phone = {**PHONE_OPTIONS, "color_scheme": color_scheme, "reduced_motion": "reduce"}
    chat = await open_chat(PAGE_SETTINGS, browser=phone)
    await expect(chat.page).to_have_title("Rueda")
    for text in ("Ask about bikes.", "Kept for 30 days."):
        await expect(chat.page.get_by_text(text)).to_be_visible()
    assert await find_accessibility_violations(chat.page) == []

    model.enqueue_reply(RICH_MARKDOWN)
    await chat.get_button("Opening hours?").tap()
    await expect(chat.get_button("Copy")).to_be_visible()
    await chat.attach_files(TEXT_FILE)
    await chat.text_input.fill("one")
    await chat.text_input.press("Enter")
    await expect(chat.text_input).to_have_value("one\n")
    await expect(chat.text_input).to_have_js_property("clientHeight", 64)
    bubble = chat.page.locator(".bubble")
    await expect(bubble).to_have_css("background-color", "rgb(255, 214, 10)")
    await expect(chat.replies.locator("li")).to_have_css("direction", "rtl")
    await expect(chat.page.locator(".scroller")).to_have_js_property("scrollWidth", 360)
    assert await find_accessibility_violations(chat.page) == []

    await chat.page.set_viewport_size({"width": 360, "height": 380})  # With the keyboard open.
    for part in (
        chat.get_button("Send"),
        chat.replies.locator("li"),
        chat.get_button("Conversations"),
    ):
        await expect(part).to_be_in_viewport(ratio=1)
    await chat.get_button("Conversations").tap()
    await expect(chat.page.locator(".entries b")).to_have_count(1)
    assert await find_accessibility_violations(chat.page) == []


async def test_a_spanish_browser_gets_spanish_and_the_models_status(open_chat, model, monkeypatch):
    status = [Notice("model_loading", "Downloading the model, once only: 41%.")]
    monkeypatch.setattr("vaiven.agents.agent.Agent.get_status_notices", lambda _: status)
    chat = await open_chat(browser={"locale": "es-MX"})
    notices = chat.page.locator(".status")
    await expect(notices).to_have_text("Preparando el modelo… 41%")
    status[0] = Notice("brand_new", "Shown as it is.")
    await expect(notices).to_have_text("Shown as it is.")

    model.enqueue_reply(status=400, error="no")
    await chat.send_and_wait("Hola")
    await expect(chat.page.locator(".note")).to_have_text(
        "El modelo rechazó la petición.Reintentar"
    )
    await expect(chat.page.locator("html")).to_have_attribute("lang", "es")
