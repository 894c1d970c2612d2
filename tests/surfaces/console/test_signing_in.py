"""Signing in and out, with other tabs, expired links and pending requests."""

import asyncio

from playwright.async_api import expect

from tests.support.browser import ChatView
from tests.surfaces.console.client import ConsoleClient
from tests.surfaces.console.locators import (
    delay_response,
    get_agent_picker,
    get_button,
    open_tab,
    save_settings,
)


async def test_tabs_sign_out_and_in_together_and_keep_their_edits(start_console, open_console):
    operator = await start_console()
    page, user_profile = await open_console(operator.link)
    await page.get_by_label("Title").fill("Mine")
    other_tab = await user_profile.open_tab(f"{operator.site.url}/console")
    await other_tab.get_by_label("Title").fill("Dropped")
    await get_button(other_tab, "Sign out").click()
    await expect(other_tab.get_by_role("dialog")).to_contain_text("unsaved changes to support")
    await get_button(other_tab.get_by_role("dialog"), "Sign out").click()
    await expect(get_button(page, "Sign in")).to_be_visible()

    await user_profile.open_tab(operator.link)
    await save_settings(page)
    assert operator.active_settings.page.title == "Mine"


async def test_an_old_link_does_not_replace_a_good_sign_in(start_console, open_console):
    old = await start_console()
    page, user_profile = await open_console((await ConsoleClient.sign_in(old.site)).link)
    user_profile.allow_errors("401")
    other_tab = await user_profile.open_tab(old.link)
    alert = other_tab.get_by_role("alert")
    await expect(alert).to_have_text("This is not the console's token.")
    await other_tab.get_by_label("Link or token").fill("vv_…")
    async with other_tab.expect_response("**/api/settings"):
        await get_button(other_tab, "Sign in").click()
    await expect(alert).to_have_text("This is not the console's token.")
    await page.reload()
    await expect(get_agent_picker(page)).to_have_value("support")


async def test_late_refusals_do_not_disturb_signing_in_again(start_console, open_console):
    operator = await start_console(extra_toml='[agents.sales]\nmodel = "main"')
    page, user_profile = await open_console(operator.link)
    user_profile.allow_errors("401")
    await expect(ChatView(page).text_input).to_be_visible()
    await get_agent_picker(page).select_option("sales")
    await expect(page).to_have_title("sales · Settings · Vaivén")
    for locator in (page.locator(".facts li"), ChatView(page).text_input):
        await expect(locator.filter(visible=True)).to_have_count(1)
    # Block this response, so that the console does not detect the revoked token.
    request_blocked = asyncio.Event()
    await page.route("**/api/settings", lambda route: request_blocked.set())
    await asyncio.wait_for(request_blocked.wait(), 30)
    # The list polls, and the preview renews its token when it is shown.
    for pattern in ("**/conversations?*", "**/chat-token"):
        await page.route(pattern, lambda route: None)
    renewed = await ConsoleClient.sign_in(operator.site)

    async with delay_response(page, "**/keys", open_tab(page, "Connect")):
        async with delay_response(page, "**/conversations?*", open_tab(page, "Conversations")):
            await open_tab(page, "Settings")
            await page.get_by_role("textbox", name="Title").fill("Mine")
            await page.get_by_label("Link or token").fill("half a lin")
        await expect(page.get_by_label("Link or token")).to_have_value("half a lin")
        await page.route("**/api/settings", lambda route: route.continue_())
        await page.goto(renewed.link)
        await expect(get_agent_picker(page)).to_have_value("sales")
    await save_settings(page)
    assert operator.site.engine.settings.agents["sales"].page.title == "Mine"
    assert page.url.endswith("#/sales/settings")
