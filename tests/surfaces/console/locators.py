"""Playwright locators and actions for the console, and a helper that delays responses."""

import asyncio
from contextlib import asynccontextmanager

from playwright.async_api import expect


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_setting(page, key):
    return page.locator(f'[data-key="{key}"]:visible')


def get_agent_picker(page):
    return page.get_by_role("combobox", name="Agent")


async def save_settings(page):
    await get_button(page, "Save").click()
    await expect(page.get_by_text("Saved to vaiven.toml, and running")).to_be_visible()


async def open_tab(page, tab):
    await page.get_by_role("link", name=tab, exact=True).click()


async def confirm_dialog(page, action):
    dialog = page.get_by_role("dialog")
    await get_button(dialog, action).click()
    await expect(dialog).to_be_hidden()


@asynccontextmanager
async def delay_response(page, pattern, trigger):
    """Await `trigger`, and delay the response that matches `pattern` until the block exits."""
    request_future, release = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold_response(route):
        response = await route.fetch()
        request_future.set_result(route.request)
        await release.wait()
        await route.fulfill(response=response)

    await page.route(pattern, hold_response, times=1)
    await trigger
    request = await asyncio.wait_for(request_future, 30)
    try:
        yield
    except BaseException:
        release.set()
        raise
    async with page.expect_request_finished(lambda finished_request: finished_request is request):
        release.set()
    # A later request's response is handled after this one's.
    await page.evaluate("fetch('icon.svg', {cache: 'no-store'}).then((answer) => answer.text())")
