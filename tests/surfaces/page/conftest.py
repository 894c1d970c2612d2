from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect

from tests.support.browser import ChatView, open_profile
from tests.surfaces.page.parts import ANONYMOUS_ACCESS, serve_external_site


@pytest.fixture
async def external_site():
    async with serve_external_site() as site:
        yield site


@pytest.fixture
async def create_profile(start_server, external_site, get_browser):
    """A factory of browser profiles, which are closed before the servers stop."""
    async with AsyncExitStack() as stack:

        async def create(*flags, **options):
            browser = await get_browser(*flags)
            return await stack.enter_async_context(open_profile(browser, **options))

        yield create


@pytest.fixture
def open_chat(start_server, create_profile, external_site):
    """A factory that serves an agent with anonymous access and opens its chat page."""

    async def start(agent="", *, extra_toml="", flags=(), browser=None, **toml_fragments):
        agent = f'{ANONYMOUS_ACCESS}input.asr = "speech"\n{agent}'
        site = await start_server(
            agent, extra_toml=external_site.speech_settings + extra_toml, **toml_fragments
        )
        user_profile = await create_profile(*flags, **(browser or {}))
        chat = ChatView(await user_profile.open_tab(site.url))
        chat.site, chat.who = site, user_profile
        await expect(chat.text_input).to_be_visible()
        return chat

    return start
