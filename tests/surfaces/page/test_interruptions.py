"""The page's state after a stop, a merge or a failure."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.server import wait_until
from tests.surfaces.page.parts import NARROW_PHONE

NETWORK_ERROR = "net::ERR_"
STOP_LABEL = "Stop the reply"
TTS_SETTINGS = 'output.tts = { service = "speech", voice = "ana" }'


@pytest.fixture
def open_chat_with_tool(open_chat, tmp_path, model):
    """The first reply calls a tool, which runs until `chat.finish_tool()`."""

    async def start(label='label = "Checking stock"', **options):
        (tmp_path / "shop.py").write_text(
            "import asyncio, pathlib\n"
            "async def stock():\n"
            "    while not pathlib.Path(__file__).with_name('done').exists():\n"
            "        await asyncio.sleep(0.02)\n"
            "    return '3'\n"
        )
        chat = await open_chat(
            'tools = ["stock"]\noutput.show_tool_status = true\ninput.merge_seconds = 600',
            capabilities="calls_tools = true",
            extra_toml=f'[tools.stock]\ntype = "python"\nfunction = "shop.py:stock"\n{label}\n',
            **options,
        )
        model.enqueue_reply(calls=(("stock", {}),))
        chat.steps, chat.finish_tool = chat.page.locator(".step"), (tmp_path / "done").touch
        return chat

    return start


async def test_a_second_tap_on_send_does_not_stop_the_reply(open_chat, model):
    chat = await open_chat(browser=NARROW_PHONE)
    model.enqueue_reply("Half", resume := asyncio.Event(), " and whole")
    await chat.text_input.fill("Hello")
    box = await chat.get_button("Send").bounding_box()
    center = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    await chat.page.touchscreen.tap(*center)
    await expect(chat.replies).to_have_text(["Half"])
    await asyncio.sleep(0.6)  # Longer than a double tap.
    await chat.page.touchscreen.tap(*center)
    await chat.page.evaluate("fetch('/health').then(() => {})")
    assert not any(url.endswith("/stop") for url in chat.who.requests)
    resume.set()
    await expect(chat.replies).to_have_text(["Half and whole"])


async def test_a_delayed_second_stop_leaves_the_next_turn_running(open_chat, model):
    chat = await open_chat("input.merge_seconds = 0")
    model.enqueue_reply("First", asyncio.Event())
    model.enqueue_reply("Second", resume := asyncio.Event(), " reply")
    await chat.send_message("one")
    await expect(chat.replies).to_have_text(["First"])
    await chat.send_message("two")
    await expect(chat.replies).to_have_count(2)
    pending_routes = []
    await chat.page.route("**/stop", lambda route: pending_routes.append(route))
    for _ in range(2):
        await chat.get_button(STOP_LABEL).press("Enter")
    await wait_until(lambda: len(pending_routes) == 2)
    for route in pending_routes:
        await route.fulfill(response=await route.fetch())
        await expect(chat.replies).to_have_text(["First", "Second"])
    resume.set()
    await expect(chat.replies).to_have_text(["First", "Second reply"])


async def test_tool_status_survives_a_merge_and_a_reload(open_chat_with_tool):
    chat = await open_chat_with_tool()
    await chat.send_message("one")
    await expect(chat.steps).to_have_text(["Checking stock: running"])
    await chat.send_message("two")
    await expect(chat.page.locator(".user:not(.sending)")).to_have_count(2)
    await chat.page.evaluate("fetch('/health').then(() => {})")
    await expect(chat.steps).to_have_text(["Checking stock: running"])
    await chat.page.reload()
    await expect(chat.steps).to_have_text(["Checking stock: running"])

    chat.finish_tool()
    await expect(chat.replies).to_have_text(["Hello there."])
    await expect(chat.steps).to_have_text(["Checking stock: done"])
    await chat.page.reload()
    await expect(chat.steps).to_have_text(["Checking stock: done"])


async def test_tool_status_survives_a_stop_and_gets_its_outcome(open_chat_with_tool):
    chat = await open_chat_with_tool()
    await chat.send_message("one")
    await expect(chat.steps).to_have_text(["Checking stock: running"])
    await chat.get_button(STOP_LABEL).click()
    await expect(chat.steps).to_have_text(["Checking stock: interrupted"])
    chat.finish_tool()
    await expect(chat.steps).to_have_text(["Checking stock: done"])
    await chat.page.reload()
    await expect(chat.steps).to_have_text(["Checking stock: done"])


async def test_the_default_status_label_is_translated(open_chat_with_tool):
    chat = await open_chat_with_tool(label="", browser={"locale": "es-ES"})
    await chat.send_message("uno")
    await expect(chat.steps).to_have_text(["Trabajando: en curso"])
    chat.finish_tool()
    await expect(chat.steps).to_have_text(["Trabajando: hecho"])


async def test_a_reply_that_is_cut_off_keeps_its_text_until_a_retry(open_chat, model, monkeypatch):
    chat = await open_chat()
    monkeypatch.setattr("vaiven.output.text_processors.MAX_REPLY_CHARACTERS", 10)
    model.enqueue_reply("Turn the **left** screw", resume := asyncio.Event(), " and")
    await chat.send_message("How?")
    await expect(chat.replies).to_have_text(["Turn the left screw"])
    resume.set()
    await expect(chat.page.locator(".failure")).to_be_visible()
    await expect(chat.replies).to_have_text(["Turn the left screw"])

    model.enqueue_reply("Again")
    await chat.get_button("Try again").click()
    await expect(chat.replies).to_have_text(["Again"])
    await expect(chat.page.locator(".failure")).to_have_count(0)


async def test_offline_errors_are_shown_and_go_when_the_network_returns(open_chat):
    chat = await open_chat(TTS_SETTINGS)
    chat.who.allow_errors(NETWORK_ERROR)
    await chat.get_button("Mute speech").click()
    await chat.send_and_wait("Speak")
    await expect(chat.get_button("Listen")).to_be_visible()
    for button, message in (("Good reply", "cannot be reached"), ("Listen", "could not be played")):
        await chat.who.context.set_offline(True)
        await chat.get_button(button).click()
        await expect(chat.hint).to_contain_text(message)
        await chat.who.context.set_offline(False)
        await expect(chat.hint).to_be_empty()
    await chat.get_button("Listen").click()
    await expect(chat.hint).to_be_empty()


async def test_the_problem_panel_goes_when_the_server_returns(open_chat):
    chat = await open_chat()
    chat.who.allow_errors("502")
    await chat.page.clock.install()
    await chat.page.route("**/api/**", lambda route: route.fulfill(status=502))
    await chat.page.reload()
    await expect(chat.page.locator(".problem")).to_contain_text("cannot be reached")
    await chat.page.unroute_all()
    await chat.page.clock.fast_forward(10_000)
    await expect(chat.text_input).to_be_visible()
