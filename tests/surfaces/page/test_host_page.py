"""The widget follows its host page's user and layout, and the agent's saved settings."""

import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.support.browser import ChatView
from tests.support.server import FakeClock
from tests.surfaces.page.parts import ANONYMOUS_ACCESS, NARROW_PHONE, build_widget_script
from vaiven.core.parts import Notice
from vaiven.settings_file import load_settings

GREETING = "How can I help?"
GUEST_RESPONSES = {
    "401": lambda: web.Response(status=401),
    "null": lambda: web.json_response({"token": None}),
    "sign-in page": lambda: web.Response(text="<form></form>", content_type="text/html"),
}
VIEWPORT = '<meta name="viewport" content="width=device-width,initial-scale=1">'
IS_ON_SCREEN = """(element) => {
    const box = element.getBoundingClientRect();
    const {offsetLeft, offsetTop, width, height} = visualViewport;
    return box.width > 0 && box.left >= offsetLeft - 1 && box.right <= offsetLeft + width + 1
        && box.top >= offsetTop - 1 && box.bottom <= offsetTop + height + 1;
}"""


@pytest.fixture
def open_widget(start_server, create_profile, external_site):
    """Open the widget on a site whose `/token` answers for `user`, or with `response`."""

    async def start(agent="", user=None, response=None, **options):
        site = await start_server(f'access.origins = ["{external_site.url}"]\n{agent}', **options)
        browser_profile = await create_profile()
        browser_profile.allow_errors("401")

        async def sign_in(user):
            token = (await site.create_visitor_client(user=user)).bearer
            external_site.pages["/token"] = lambda: web.json_response({"token": token})

        if response:
            external_site.pages["/token"] = response
        else:
            await sign_in(user)
        external_site.set_home_page(build_widget_script(site, 'data-token-url="/token"'))
        chat = ChatView(await browser_profile.open_tab(external_site.url))
        chat.site, chat.who, chat.sign_in = site, browser_profile, sign_in
        await chat.get_button("Open the chat").click()
        return chat

    return start


async def focus_window(chat):
    async with chat.page.expect_response("**/token"):
        await chat.page.evaluate("dispatchEvent(new Event('focus'))")


@pytest.mark.parametrize("response", GUEST_RESPONSES)
async def test_a_guest_of_an_anonymous_agent_can_chat_and_then_sign_in(open_widget, response):
    chat = await open_widget(ANONYMOUS_ACCESS, response=GUEST_RESPONSES[response])
    await chat.send_and_wait("as a guest")
    await chat.page.reload()
    await expect(chat.user_messages).to_have_text(["as a guest"])

    await chat.text_input.fill("as Ana")
    await chat.sign_in("ana")
    await focus_window(chat)
    await expect(chat.page.get_by_text(GREETING)).to_be_visible()
    await expect(chat.text_input).to_have_value("as Ana")


async def test_a_guest_of_a_closed_agent_is_asked_to_sign_in(open_widget, external_site):
    chat = await open_widget(response=GUEST_RESPONSES["401"])
    await expect(chat.page.locator(".problem")).to_contain_text("Sign in to use this chat.")
    await chat.sign_in("ana")
    await focus_window(chat)
    await chat.send_and_wait("private")

    external_site.pages["/token"] = GUEST_RESPONSES["401"]
    await focus_window(chat)
    await expect(chat.page.locator(".problem")).to_contain_text("Your session has ended")
    await expect(chat.user_messages).to_have_count(0)


async def test_a_renewal_for_another_user_sends_and_shows_nothing_of_the_first(open_widget):
    chat = await open_widget(user="ana", clock=(clock := FakeClock()))
    await chat.send_and_wait("Ana's secret")
    await chat.get_button("New conversation").click()
    await chat.text_input.fill("Ana's order")
    clock.now += 25 * 3600
    await chat.sign_in("bo")
    await chat.text_input.press("Enter")
    await expect(chat.page.get_by_text(GREETING)).to_be_visible()
    await expect(chat.text_input).to_have_value("")
    await chat.send_and_wait("Bo's question")
    conversations = await chat.site.engine.conversations("support")
    assert {(record.user, record.title) for record in conversations} == {
        ("ana", "Ana's secret"),
        ("bo", "Bo's question"),
    }


async def test_reopening_the_widget_notices_another_user(open_widget):
    chat = await open_widget(user="ana")
    await chat.send_and_wait("Ana's secret")
    await chat.text_input.press("Escape")
    await chat.sign_in("bo")
    await chat.get_button("Open the chat").click()
    await expect(chat.page.get_by_text(GREETING)).to_be_visible()
    await expect(chat.user_messages).to_have_count(0)


async def test_a_site_that_names_no_user_keeps_its_conversation(open_widget):
    chat = await open_widget("input.merge_seconds = 0")
    await chat.send_and_wait("one")
    await chat.sign_in(None)
    await chat.page.locator("vaiven-chat").evaluate("(chat) => chat.refresh()")
    await chat.send_and_wait("two")
    await expect(chat.user_messages).to_have_text(["one", "two"])


@pytest.mark.parametrize(
    ("style", "browser"),
    [
        ("body { width: 1200px; height: 3000px }", NARROW_PHONE),
        ("body { transform: translateZ(0); height: 3000px }", NARROW_PHONE),
        ("html { transform: scale(1); width: 3000px; height: 3000px }", {}),
    ],
    ids=["wide", "transformed", "desktop"],
)
async def test_the_widget_stays_on_screen(
    start_server, create_profile, external_site, style, browser
):
    site = await start_server(f'{ANONYMOUS_ACCESS}access.origins = ["{external_site.url}"]')
    external_site.set_home_page(
        f"{VIEWPORT}<style>{style}</style><a href=#x>Shop</a>{build_widget_script(site)}"
    )
    chat = ChatView(
        await (await create_profile(**browser, reduced_motion="reduce")).open_tab(external_site.url)
    )
    launcher = chat.get_button("Open the chat")
    await expect(launcher).to_be_visible()
    assert await launcher.evaluate(IS_ON_SCREEN)
    await chat.page.get_by_role("link", name="Shop").click()

    await chat.page.evaluate("scrollTo(300, 500)")
    await chat.page.wait_for_function(IS_ON_SCREEN, arg=await launcher.element_handle())
    await launcher.dispatch_event("click")
    await expect(chat.text_input).to_be_visible()
    assert await chat.page.locator("vaiven-chat").evaluate(IS_ON_SCREEN)


async def test_an_open_page_follows_saved_settings(open_chat):
    chat = await open_chat('page.title = "Before"')
    await chat.page.clock.install()
    await chat.page.reload()
    await chat.text_input.fill("a draft")
    engine = chat.site.engine
    new_settings = 'page.title = "After"\ninput.attachments = "off"'
    path = engine.settings_path
    path.write_text(path.read_text().replace('page.title = "Before"', new_settings))
    await engine.reconfigure(load_settings(path))

    await chat.page.clock.fast_forward(10_000)
    await expect(chat.page).to_have_title("After")
    await expect(chat.get_button("Attach files")).to_be_hidden()
    await expect(chat.text_input).to_have_value("a draft")


async def test_setup_hints_are_not_shown_on_a_public_host(
    start_server, create_profile, monkeypatch
):
    status = [Notice("demo_model", "This is a very small model.")]
    monkeypatch.setattr("vaiven.agents.agent.Agent.get_status_notices", lambda _: status)
    extra_settings = '[agents.closed]\nmodel = "main"'
    site = await start_server(
        ANONYMOUS_ACCESS, server='public_url = "http://chat.localhost"', extra_toml=extra_settings
    )
    browser_profile = await create_profile()
    browser_profile.allow_errors("401")
    page = await browser_profile.open_tab(site.url)
    await expect(page.locator(".status")).to_contain_text("vaiven init")

    public_url = site.url.replace("127.0.0.1", "chat.localhost")
    await page.goto(public_url)
    await expect(page.locator(".status")).to_have_text("This is a very small model.")
    await page.goto(f"{public_url}/chat/closed")
    await expect(page.locator(".problem")).to_contain_text("not open to the public")
    await expect(page.locator(".problem")).not_to_contain_text("anonymous")
