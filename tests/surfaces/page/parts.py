"""Helpers for the page tests: a speech service, a host site and sample files."""

import io
import math
import struct
import wave
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from PIL import Image

from tests.support.browser import PHONE_OPTIONS

ANONYMOUS_ACCESS = "access.anonymous = true\n"
TRANSCRIPT = "Do you have inner tubes?"
TEXT_FILE = ("note.txt", "text/plain", b"The code is 4711.")
NARROW_PHONE = {**PHONE_OPTIONS, "viewport": {"width": 390, "height": 664}}
DISABLE_LONG_TIMERS_SCRIPT = """() => {
    const start = setTimeout;
    window.setTimeout = (action, delay) => (delay < 1000 ? start(action, delay) : 0);
}"""
"""Disables timers of 1 s or more, so that a slow machine cannot miss a transient element."""


def build_widget_script(site, attributes=""):
    return f'<script src="{site.url}/widget.js" data-agent="support" {attributes} async></script>'


def generate_tone(seconds=1.0, sample_rate=16000):
    file = io.BytesIO()
    with wave.open(file, "wb") as wav_file:
        wav_file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        samples = (int(9000 * math.sin(n / 6)) for n in range(int(seconds * sample_rate)))
        wav_file.writeframes(b"".join(struct.pack("<h", sample) for sample in samples))
    return file.getvalue()


def build_image_file(name="photo.png"):
    file = io.BytesIO()
    Image.linear_gradient("L").resize((320, 200)).convert("RGB").save(file, "png")
    return name, "image/png", file.getvalue()


class ExternalSite:
    """Another origin: an OpenAI-style speech service, a shop's pages and a remote image."""

    def __init__(self):
        self.spoken, self.transcription_count, self.fetched_requests = [], 0, []
        self.pages = {}
        """Maps a path to a response factory."""
        self.clause_seconds = 1.0
        self.transcription_status = 200

    @property
    def speech_settings(self):
        return (
            f'[models.speech]\nprovider = "openai-compatible"\nname = "s"\n'
            f'base_url = "{self.url}/v1"\nvoices = ["ana"]\n'
        )

    def set_home_page(self, html, policy=None):
        headers = {"content-security-policy": policy} if policy else {}
        page = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Shop</title>{html}'
        self.pages["/"] = lambda: web.Response(text=page, content_type="text/html", headers=headers)

    async def handle_request(self, request):
        if request.path == "/v1/audio/transcriptions":
            await request.read()
            self.transcription_count += 1
            return web.json_response({"text": TRANSCRIPT}, status=self.transcription_status)
        if request.path == "/v1/audio/speech":
            self.spoken.append((await request.json())["input"])
            return web.Response(body=generate_tone(self.clause_seconds), content_type="audio/wav")
        self.fetched_requests.append((request.path, request.headers.get("referer")))
        if request.path == "/remote.png":
            return web.Response(body=build_image_file()[2], content_type="image/png")
        return self.pages.get(request.path, lambda: web.Response(status=204))()


@asynccontextmanager
async def serve_external_site():
    site, app = ExternalSite(), web.Application(client_max_size=2**25)
    app.router.add_route("*", "/{path:.*}", site.handle_request)
    async with TestServer(app, host="127.0.0.1") as server:
        site.url = f"http://127.0.0.1:{server.port}"
        yield site
