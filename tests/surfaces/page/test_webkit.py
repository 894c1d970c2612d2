"""Sending, attaching and playback in a second engine: WebKitGTK, through its WebDriver."""

import asyncio
import os
import signal
import socket
from contextlib import asynccontextmanager, suppress

import httpx
import pytest

from tests.support.requirements import require_program
from tests.surfaces.page.parts import ANONYMOUS_ACCESS, build_image_file

pytestmark = pytest.mark.browser

FIND_ROOT_SCRIPT = "const root = document.querySelector('vaiven-chat').shadowRoot;"
INSTRUMENT_SCRIPT = """
window.faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
window.clausesPlayed = 0;
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...when) {
    this.addEventListener("ended", () => clausesPlayed++);
    return start.apply(this, when);
};
const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = function () {
    window.player = this;
    return play.call(this);
};
"""
ENTER = "\ue007"


class WebKitDriver:
    def __init__(self, client):
        self._client, self._session = client, ""

    async def send_command(self, path, **body):
        response = (await self._client.post(f"/session{self._session}{path}", json=body)).json()
        assert not (isinstance(response["value"], dict) and "error" in response["value"]), response
        return response["value"]

    async def start(self):
        async with asyncio.timeout(60):
            while True:
                with suppress(httpx.ConnectError):
                    self._session = (
                        "/" + (await self.send_command("", capabilities={}))["sessionId"]
                    )
                    return
                await asyncio.sleep(0.1)

    async def run_script(self, script):
        return await self.send_command("/execute/sync", script=script, args=[])

    async def wait_for_value(self, expression):
        async with asyncio.timeout(60):
            while not (value := await self.run_script(f"{FIND_ROOT_SCRIPT} return {expression}")):
                await asyncio.sleep(0.1)
        return value

    async def act_on_element(self, selector, action, **body):
        (element,) = (await self.wait_for_value(f'root?.querySelector("{selector}")')).values()
        await self.send_command(f"/element/{element}/{action}", **body)


@asynccontextmanager
async def launch_webkit(home_directory):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    command = (
        require_program("xvfb-run"),
        "-a",
        require_program("WebKitWebDriver"),
        f"--port={port}",
    )
    with (home_directory / "webkit.log").open("w") as log:
        driver = await asyncio.create_subprocess_exec(
            *command,
            env={
                "PATH": os.environ["PATH"],
                "HOME": str(home_directory),
                "TMPDIR": str(home_directory),
                "LANG": "C.UTF-8",
            },
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        driver_url = f"http://127.0.0.1:{port}"
        async with httpx.AsyncClient(base_url=driver_url, timeout=90, trust_env=False) as client:
            browser = WebKitDriver(client)
            await browser.start()
            yield browser
    finally:
        os.killpg(driver.pid, signal.SIGTERM)
        await driver.wait()


async def test_sending_attaching_and_playback(start_server, model, external_site, tmp_path):
    agent = ANONYMOUS_ACCESS + 'output.tts = { service = "speech", voice = "ana" }'
    site = await start_server(
        agent, capabilities='accepts = ["image"]', extra_toml=external_site.speech_settings
    )
    (photo := tmp_path / "photo.png").write_bytes(build_image_file()[2])
    model.enqueue_reply("That is a **grey** picture.\n\n", "| a |\n|---|\n| b |")
    async with launch_webkit(tmp_path) as browser:
        await browser.send_command("/url", url=f"{site.url}/chat/support")
        await browser.run_script(INSTRUMENT_SCRIPT)
        await browser.wait_for_value("root?.querySelector('.welcome p')")
        await browser.act_on_element("input.files", "value", text=str(photo))
        await browser.wait_for_value("root.querySelector('.tray canvas')")
        await browser.act_on_element("textarea", "value", text=f"What is this?{ENTER}")

        assert await browser.wait_for_value("root.querySelector('.markup td')?.textContent") == "b"
        assert await browser.wait_for_value("root.querySelector('.user img')?.naturalWidth") == 320
        assert model.get_user_text().endswith("What is this?")
        # Between two clauses the button says Listen too, and a click would then stop the next.
        listen_selector = "[aria-label=Listen]:not([hidden])"
        await browser.wait_for_value(f"root.querySelector('{listen_selector}')")
        await browser.wait_for_value(f"clausesPlayed >= {max(1, len(external_site.spoken))}")
        await browser.act_on_element(listen_selector, "click")
        await browser.wait_for_value("window.player?.currentTime > 0")
        assert await browser.run_script("return faults") == []
