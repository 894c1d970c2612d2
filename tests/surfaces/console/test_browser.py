"""The console in Chromium. Any console error or policy violation fails a test."""

import json
from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.browser import PHONE_OPTIONS, ChatView, find_accessibility_violations
from tests.support.server import InProcessServer, build_settings, serve_asgi_app
from tests.support.speech_service import run_speech_service
from tests.surfaces.console.client import ConsoleClient
from tests.surfaces.console.locators import (
    get_agent_picker,
    get_button,
    get_setting,
    open_tab,
    save_settings,
)
from vaiven import create_app
from vaiven.settings_file import load_settings
from vaiven.surfaces.console import form

XSS_PAYLOAD = "<img src=x onerror=alert(1)><script>alert(2)</script>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(3)"><text>A drawing</text></svg>'


async def test_a_save_rewrites_the_file_and_changes_the_live_chat(start_console, open_console):
    operator = await start_console('input.voice = "speech_to_text"  # we like voice notes')
    page, _ = await open_console(operator.link)
    chat = ChatView(page)
    assert "token" not in page.url
    await expect(page.locator("[data-key]")).to_have_count(len(form.get_fields()))
    await chat.send_and_wait("Hi")
    await expect(chat.get_button("Attach files")).to_be_visible()

    await get_setting(page, "input.voice").get_by_label("Speech to text").press("ArrowLeft")
    await get_setting(page, "input.attachments").get_by_label("Off").check()
    await page.get_by_label("Show tool status").press("Space")
    await page.get_by_label("Vocabulary").fill("Rueda\n Presta \n")
    await page.get_by_label("Title").fill("Rueda Cycles")
    await expect(page.get_by_text("5 unsaved changes")).to_be_visible()
    await save_settings(page)

    assert 'input.voice = "off"  # we like voice notes' in operator.settings_path.read_text()
    stored = load_settings(operator.settings_path).agents["support"]
    assert (stored.input.vocabulary, stored.output.show_tool_status) == (("Rueda", "Presta"), True)
    await expect(page.get_by_role("heading", name="Rueda Cycles")).to_be_visible()
    await expect(chat.get_button("Attach files")).to_be_hidden()
    await expect(chat.replies).to_have_text(["Hello there."])
    await page.reload()
    await expect(page.get_by_label("Title")).to_have_value("Rueda Cycles")


async def test_options_are_greyed_out_and_explained(start_console, open_console, model):
    operator = await start_console(
        extra_toml=model.build_toml("rich", 'accepts = ["image", "audio"]')
    )
    page, _ = await open_console(operator.link)
    voice, model_select = get_setting(page, "input.voice"), page.get_by_label("Model", exact=True)
    await expect(page.get_by_label("Audio message")).to_be_disabled()
    await expect(page.get_by_label("The file")).to_be_disabled()
    await expect(voice.get_by_role("radiogroup")).to_have_accessible_description(
        "How a recording is handled: rejected, transcribed, or sent to the model as audio. "
        'Audio message: needs every model to accept audio, and model "main" does not.'
    )

    await model_select.select_option("rich")
    await page.get_by_label("Audio message").check()
    await page.get_by_label("The file").check()
    await expect(page.get_by_label("Video", exact=True)).to_be_disabled()
    await expect(page.get_by_label("Image", exact=True)).to_be_enabled()

    await model_select.select_option("main")
    await get_button(page, "Save").click()
    await expect(page.get_by_text("Nothing was saved")).to_be_visible()
    await expect(voice).to_contain_text("This cannot be saved")
    await get_button(page, "Discard").click()
    await expect(voice.get_by_label("Speech to text")).to_be_checked()
    await expect(voice).not_to_contain_text("This cannot be saved")


async def test_an_editors_changes_and_mistakes_show_beside_unsaved_ones(
    start_console, open_console
):
    operator = await start_console('page.title = "One"\npage.greeting = "Hi"')
    page, user_profile = await open_console(operator.link)
    await page.get_by_label("Title").fill("Mine")
    operator.edit_file('page.title = "One"', "page.titel = 1")
    await expect(page.locator(".banners")).to_contain_text('did you mean "title"')

    operator.edit_file('titel = 1\npage.greeting = "Hi"', 'title = "Two"\npage.greeting = "Hola"')
    await expect(page.get_by_label("Greeting")).to_have_value("Hola")
    await expect(page.locator(".banners")).to_be_empty()
    user_profile.allow_errors("409")
    await get_button(page, "Save").click()
    await expect(page.get_by_text('page.title was set to "Two" meanwhile')).to_be_visible()
    await save_settings(page)
    assert (operator.active_settings.page.title, operator.active_settings.page.greeting) == (
        "Mine",
        "Hola",
    )


async def test_a_voice_is_previewed_and_saved(start_console, open_console):
    async with run_speech_service() as speech:
        operator = await start_console(extra_toml=speech.build_toml("speech"))
        page, _ = await open_console(operator.link)
        await page.get_by_label("Text to speech").check()
        await page.get_by_label("Speech service").select_option("speech")
        await page.get_by_label("Default voice").fill("ana")
        await expect(page.locator("datalist option")).to_have_attribute("value", "ana")
        await get_button(page, "Add a language").click()
        for text in ("es", "ana"):
            await page.keyboard.type(text)
            await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")
        await expect(page.locator(".voices audio")).to_have_js_property("ended", True)
        assert speech.synthesized_texts[0].startswith("¡Hola!")
        await save_settings(page)
        assert operator.active_settings.output.tts.voices == {"es": "ana"}


async def test_under_a_prefix_from_signing_in_to_a_new_agents_key(open_console, model, tmp_path):
    (path := tmp_path / "vaiven.toml").write_text(build_settings(model))
    app = create_app(path, tmp_path / "data")
    host_app = Starlette(routes=[Mount("/help", app)], lifespan=app.lifespan)
    async with serve_asgi_app(host_app) as url, AsyncExitStack() as stack:
        operator = await ConsoleClient.sign_in(InProcessServer(app, f"{url}/help", stack))
        page, user_profile = await open_console(f"{url}/help/console")
        user_profile.allow_errors("401")
        await page.get_by_label("Link or token").fill("wrong")
        await get_button(page, "Sign in").click()
        await expect(page.get_by_role("alert")).to_have_text("This is not the console's token.")
        assert await find_accessibility_violations(page) == []
        await page.get_by_label("Link or token").fill(operator.link)
        await get_button(page, "Sign in").click()

        await get_button(page, "New agent").click()
        await page.keyboard.type("sales\n")
        await expect(get_agent_picker(page)).to_have_value("sales")
        await open_tab(page, "Connect")
        snippet = f'<script src="{url}/help/widget.js" data-agent="sales" async></script>'
        await expect(page.get_by_text(snippet)).to_be_visible()
        await get_button(page, "Create a key").click()
        client = await operator.site.create_client(await page.locator(".fresh pre").text_content())
        assert (await client.get("/api/agents/sales")).is_success
        await page.get_by_role("button", name="Revoke").click()
        await get_button(page, "Revoke").click()
        await expect(page.get_by_text("Revoked")).to_be_visible()
        assert (await client.get("/api/agents/sales")).status_code == 401

        await ConsoleClient.sign_in(operator.site)
        await expect(get_button(page, "Sign in")).to_be_visible()
        assert all(request_url.startswith(f"{url}/help/") for request_url in user_profile.requests)
        await page.close()


async def test_script_and_html_stay_text(start_console, open_console, model, tmp_path):
    (tmp_path / "shop.py").write_text("def echo(text: str):\n    return text\n")
    quoted = json.dumps(XSS_PAYLOAD)
    operator = await start_console(
        f'tools = ["echo"]\ninstructions = {quoted}\npage.title = {quoted}\n'
        "input.max_attachments = 2\noutput.show_tool_status = true",
        extra_toml=f'[tools.echo]\ntype = "python"\nfunction = "shop.py:echo"\nlabel = {quoted}',
    )
    page, user_profile = await open_console(operator.link)
    chat, name = ChatView(page), "<img src=x onerror=alert(5)>.txt"
    model.enqueue_reply(calls=(("echo", {"text": XSS_PAYLOAD}),), thought=XSS_PAYLOAD)
    model.enqueue_reply(f"{XSS_PAYLOAD} [x](javascript:alert(4))")
    await chat.attach_files(
        (name, "text/plain", XSS_PAYLOAD.encode()), ("sketch.svg", "image/svg+xml", SVG)
    )
    await chat.send_and_wait(XSS_PAYLOAD)
    for element in (chat.user_messages, chat.replies, page.locator(".step")):
        await expect(element).to_contain_text(XSS_PAYLOAD)
    await (
        await operator.site.create_chat(user=XSS_PAYLOAD, variables={XSS_PAYLOAD: XSS_PAYLOAD})
    ).send_and_wait("Hello")

    await open_tab(page, "Conversations")
    await page.get_by_role("link", name="Hello").click()
    await expect(page.locator(".reader > header")).to_contain_text(f"{XSS_PAYLOAD} = {XSS_PAYLOAD}")
    await page.get_by_label("Search conversations").fill("alert(4)")
    await expect(page.locator(".found a")).to_have_count(1)
    await page.locator(".found a").click()
    for text in ("Called echo", "request 1 of 2"):
        await page.get_by_text(text).click()
        await expect(page.locator("details", has_text=text)).to_contain_text(XSS_PAYLOAD)
    await expect(page.locator(".said .words p")).to_contain_text([XSS_PAYLOAD, XSS_PAYLOAD])
    await expect(page.locator(".reader").get_by_role("link", name=name)).to_be_visible()
    async with page.expect_download():
        await page.locator(".reader").get_by_role("link", name="sketch.svg").click()
    await expect(page.locator("body :is(script, [onerror], [href^=javascript])")).to_have_count(0)
    assert all(url.startswith(operator.site.url) for url in user_profile.requests)

    async with page.expect_download() as export:
        await get_button(page, "Export the list as JSON").click()
    (conversation,) = json.loads((await (await export.value).path()).read_text())["conversations"]
    assert conversation["calls"][0]["result"] == XSS_PAYLOAD


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("device", [{}, PHONE_OPTIONS], ids=["desktop", "phone"])
async def test_every_view_is_accessible_and_fits(start_console, open_console, device, scheme):
    operator = await start_console()
    chat = await operator.site.create_chat()
    reply = (await chat.send_and_wait("Hi " + "long" * 40))[-1]["reply"]
    await chat.api.post(f"{chat.path}/messages/{reply}/feedback", json={"feedback": "negative"})
    page, _ = await open_console(
        operator.link, color_scheme=scheme, reduced_motion="reduce", **device
    )

    async def check_view(locator):
        await expect(locator).to_be_visible()
        assert await find_accessibility_violations(page) == []
        assert await page.evaluate(
            """[...document.querySelectorAll("html, fieldset, .reader, .results, .connect")]
                .every((each) => each.scrollWidth <= each.clientWidth)"""
        )

    await page.get_by_label("Text to speech").check()
    await get_button(page, "Add a language").click()
    await page.get_by_label("Max attachments").fill("12")
    await check_view(page.get_by_text("This cannot be saved"))
    if device:
        await open_tab(page, "Chat")
    await check_view(ChatView(page).text_input)
    await open_tab(page, "Conversations")
    await check_view(page.locator(".found a"))
    await page.locator(".found a").click()
    await page.locator("summary").click()
    await check_view(page.locator(".measures"))
    await open_tab(page, "Connect")
    await get_button(page, "Create a key").click()
    await check_view(page.locator(".fresh pre"))
    await get_button(page, "New agent").click()
    await check_view(page.get_by_role("dialog"))


async def test_a_reply_shows_its_cached_tokens(start_console, open_console, model):
    operator = await start_console()
    model.enqueue_reply("Yes", cached_tokens=8)
    await (await operator.site.create_chat()).send_and_wait("Hello")
    page, _ = await open_console(operator.link)
    await open_tab(page, "Conversations")
    await page.get_by_role("link", name="Hello").click()
    await expect(page.locator(".reader")).to_contain_text("11 tokens in (8 cached), 1 out")
