"""The widget on another origin, who may use it, and how it is served."""

import asyncio
import gzip

from aiohttp import web
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.browser import ChatView, find_accessibility_violations
from tests.support.internals import get_store
from tests.support.server import FakeClock, filter_events, serve_asgi_app, wait_until
from tests.surfaces.page.parts import ANONYMOUS_ACCESS, build_image_file, build_widget_script
from vaiven.core.parts import Notice

HOSTILE_STYLE = "* { color: red !important; font-size: 40px !important } button { display: none }"


async def test_the_widget_works_by_keyboard_under_a_strict_policy(
    start_server, create_profile, external_site
):
    agent = f'{ANONYMOUS_ACCESS}access.origins = ["{external_site.url}"]\npage.accent = "#7c3aed"'
    site = await start_server(agent, capabilities='accepts = ["image"]')
    # Text that is fading in has too little contrast.
    browser_profile = await create_profile(reduced_motion="reduce")
    sources = "; ".join(f"{kind}-src {site.url}" for kind in ("script", "connect", "media"))
    policy = f"default-src 'none'; style-src 'self'; img-src 'self' {site.url}; {sources}; "
    policy += "require-trusted-types-for 'script'; trusted-types vaiven"
    external_site.set_home_page(
        f'<link rel="stylesheet" href="shop.css">{build_widget_script(site)}', policy
    )
    external_site.pages["/shop.css"] = lambda: web.Response(
        text=HOSTILE_STYLE, content_type="text/css"
    )
    chat, bus = (
        ChatView(await browser_profile.open_tab(external_site.url)),
        get_store(site.engine).bus,
    )
    launcher = chat.get_button("Open the chat")
    await expect(launcher).to_have_css("background-color", "rgb(124, 58, 237)")
    assert not any("/api/" in url for url in browser_profile.requests)

    await chat.page.keyboard.press("Tab")
    await chat.page.keyboard.press("Enter")
    await expect(chat.text_input).to_be_focused()
    await chat.attach_files(build_image_file())
    await chat.page.keyboard.type("Hi\n")
    await expect(chat.replies).to_have_text(["Hello there."])
    await expect(chat.page.get_by_alt_text("photo.png")).to_have_js_property("naturalWidth", 320)
    await expect(chat.replies).to_have_css("font-size", "16px")
    await expect(chat.replies).to_have_css("color", "rgb(23, 25, 28)")
    assert await find_accessibility_violations(chat.page) == []

    await chat.page.reload()
    await expect(chat.user_messages).to_have_text(["Hi"])
    await wait_until(lambda: bus.subscriber_count == 1)
    await chat.text_input.press("Escape")
    await expect(launcher).to_be_focused()
    await wait_until(lambda: bus.subscriber_count == 0)
    assert await browser_profile.context.cookies() == []


async def test_a_hidden_tab_closes_its_stream_once_idle(open_chat, model):
    chat = await open_chat()
    bus = get_store(chat.site.engine).bus
    set_visibility_script = """(shown) => {
        Object.defineProperty(document, "hidden", {value: !shown, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    model.enqueue_reply("Half", resume := asyncio.Event(), " and whole")
    await chat.send_message("Hi")
    await expect(chat.replies).to_have_text(["Half"])
    await chat.page.evaluate(set_visibility_script, False)
    resume.set()
    await expect(chat.replies).to_have_text(["Half and whole"])
    await wait_until(lambda: bus.subscriber_count == 0)
    await chat.page.evaluate(set_visibility_script, True)
    await wait_until(lambda: bus.subscriber_count == 1)


async def test_a_closed_agent_and_an_unlisted_site_are_explained(
    start_server, create_profile, external_site
):
    site, browser_profile = await start_server(), await create_profile()
    browser_profile.allow_errors("401", "404", "CORS", "net::ERR_FAILED")
    chat = ChatView(await browser_profile.open_tab(site.url))
    problem = chat.page.locator(".problem")
    await expect(problem).to_contain_text("not open to the public")
    await chat.page.goto(f"{site.url}/chat/nobody")
    await expect(problem).to_contain_text("no chat at this address")

    external_site.set_home_page(
        build_widget_script(
            site, f'data-token="{(await site.create_visitor_client(user="ana")).bearer}"'
        )
    )
    await chat.page.goto(external_site.url)
    await chat.get_button("Open the chat").click()
    await expect(problem).to_contain_text(f"list {external_site.url} in the agent's access.origins")


async def test_a_site_authenticates_its_user_and_renews_the_token(
    start_server, create_profile, external_site
):
    clock, browser_profile = FakeClock(), await create_profile()
    site = await start_server(
        f'access.origins = ["{external_site.url}"]\ninput.merge_seconds = 0', clock=clock
    )
    browser_profile.allow_errors("401")

    async def sign_in(user):
        token = (await site.create_visitor_client(user=user)).bearer
        external_site.pages["/token"] = lambda: web.json_response({"token": token})
        return token

    await sign_in("ana")
    external_site.set_home_page(build_widget_script(site, 'data-token-url="/token"'))
    chat = ChatView(await browser_profile.open_tab(external_site.url))
    await chat.get_button("Open the chat").click()
    await chat.send_and_wait("one")
    clock.now += 25 * 3600
    await sign_in("ana")
    await chat.send_and_wait("two")
    assert [entry.user for entry in await site.engine.conversations("support")] == ["ana"]

    await chat.text_input.fill("Ana's draft")
    widget = chat.page.locator("vaiven-widget")
    await widget.evaluate("(widget, token) => widget.token = token", await sign_in("bo"))
    await expect(chat.page.get_by_text("How can I help?")).to_be_visible()
    await expect(chat.text_input).to_have_value("")


async def test_the_page_works_under_a_prefix_and_on_plain_http(start_server, create_profile):
    site = await start_server(ANONYMOUS_ACCESS, capabilities='accepts = ["image"]')
    browser_profile = await create_profile()
    async with serve_asgi_app(Starlette(routes=[Mount("/help/desk", site.app)])) as url:
        await browser_profile.context.add_init_script("""
            Object.defineProperty(window, "isSecureContext", {value: false});
            for (const name of ["clipboard", "locks", "mediaDevices"])
                delete Navigator.prototype[name];
            delete Crypto.prototype.randomUUID;
            addEventListener("copy", (event) => window.copied = event.composedPath()[0].value);
        """)
        chat = ChatView(await browser_profile.open_tab(f"{url}/help/desk/"))
        await chat.attach_files(build_image_file())
        await chat.send_and_wait("Hi")
        await expect(chat.page.get_by_alt_text("photo.png")).to_have_js_property(
            "naturalWidth", 320
        )
        await chat.get_button("Copy").click()
        assert await chat.page.evaluate("copied") == "Hello there."
        await chat.get_button("Record a voice message").click()
        await expect(chat.hint).to_contain_text("only on secure (https) pages")
        assert all(entry.startswith(f"{url}/help/desk/") for entry in browser_profile.requests)
        await chat.page.close()


async def test_the_whole_widget_is_small_and_cached(start_server):
    client = await (await start_server()).create_client()
    response = await client.get("/widget.js")
    assert response.headers["content-encoding"] == "gzip"
    assert int(response.headers["content-length"]) < 30_000
    assert len(gzip.compress(response.content)) < 30_000
    cached_response = await client.get(
        "/widget.js", headers={"if-none-match": response.headers["etag"]}
    )
    assert cached_response.status_code == 304
    policy = (await client.get("/chat/support")).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_html_is_only_for_clients_that_ask(start_server, model):
    chat = await (await start_server()).create_chat()
    model.enqueue_reply("**Hi**")
    assert filter_events("html.delta", await chat.send_and_wait("Hello")) == []
    assert "html" not in (await chat.api.get(f"{chat.path}/messages")).json()

    page = (await chat.api.get(f"{chat.path}/messages?html=true")).json()
    assert page["html"] == {page["messages"][1]["id"]: '<p dir="auto"><strong>Hi</strong></p>'}


async def test_the_chat_element_takes_a_callback_and_follows_the_settings(
    start_server, create_profile, external_site, monkeypatch
):
    site, browser_profile = (
        await start_server(f'access.origins = ["{external_site.url}"]'),
        await create_profile(),
    )
    external_site.set_home_page(
        f'<script src="{site.url}/widget.js"></script><main style="height:500px"></main>'
    )
    chat = ChatView(await browser_profile.open_tab(external_site.url))
    embed_script = """(token) => {
        const chat = document.createElement("vaiven-chat");
        chat.setAttribute("agent", "support");
        chat.getToken = async () => token;
        document.querySelector("main").append(chat);
    }"""
    await chat.page.evaluate(embed_script, (await site.create_visitor_client(user="ana")).bearer)
    await chat.send_and_wait("Hi")
    await expect(chat.page.locator("vaiven-widget")).to_have_count(0)

    monkeypatch.setattr(
        "vaiven.agents.agent.Agent.get_status_notices", lambda _: [Notice("new", "Changed.")]
    )
    element = chat.page.locator("vaiven-chat")
    await element.evaluate("(chat) => chat.refresh()")
    await expect(chat.page.locator(".status")).to_have_text("Changed.")
    await expect(chat.user_messages).to_have_text(["Hi"])
    await element.evaluate("(chat) => chat.remove()")
    await wait_until(lambda: get_store(site.engine).bus.subscriber_count == 0)
