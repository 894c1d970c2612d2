from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect

from tests.support.browser import open_profile
from tests.surfaces.console.client import ConsoleClient
from vaiven.surfaces import settings_reloader


@pytest.fixture
def start_console(start_server, monkeypatch):
    """A factory that starts a server and returns a client signed in to its console API."""
    monkeypatch.setattr(settings_reloader, "POLL_INTERVAL_SECONDS", 0.05)

    async def start(*agent, **toml_fragments):
        return await ConsoleClient.sign_in(await start_server(*agent, **toml_fragments))

    return start


@pytest.fixture
async def open_console(start_console, get_browser):
    """A factory that opens the console in a browser profile, closed before the servers stop."""
    async with AsyncExitStack() as stack:

        async def open_link(link, **options):
            browser = await get_browser()
            user_profile = await stack.enter_async_context(open_profile(browser, **options))
            page = await user_profile.open_tab(link)
            if "#token=" in link:
                await expect(page.locator(".facts li").first).to_be_visible()
            return page, user_profile

        yield open_link
