"""Checks that Open WebUI's default chat works against Vaivén, through its page in Chromium.

It measures nothing. It is here, and not in the tests, because Open WebUI is a large install.
"""

import uvloop
from playwright.async_api import expect

from benchmarks import peers, servers
from benchmarks.model_server import PROSE
from tests.support.browser import launch_chromium

TIMEOUT_MS = 120_000


async def main():
    async with (
        servers.run_model_server() as model_url,
        servers.run_vaiven_server(model_url) as server,
        servers.run_open_webui(server.url, api_key=server.keys["chat"]) as peer,
        launch_chromium() as browser,
    ):
        page = await browser.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        await page.add_init_script(f"localStorage.token = '{peer.keys['chat']}'")
        await page.goto(peer.url)
        await page.get_by_role("button", name="Okay, Let's Go!").click()  # Its release notes.
        for reply_count, question in enumerate(("Answer in prose.", "More prose, please."), 1):
            await page.locator("#chat-input").fill(question)
            await page.locator("#send-message-button").click()
            replies = page.locator("#response-content-container")
            await expect(replies).to_have_count(reply_count, timeout=TIMEOUT_MS)
            await expect(replies.last).to_contain_text(PROSE, timeout=TIMEOUT_MS)
    print(f"Open WebUI {peers.get_version('open-webui')} showed both replies.")


if __name__ == "__main__":
    uvloop.run(main())
