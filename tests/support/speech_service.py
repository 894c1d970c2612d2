"""A fake speech service on loopback that returns a fixed transcript and synthesizes a tone."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

from vaiven.speech import AudioClip


@dataclass
class FakeSpeechService:
    transcript: str
    url: str = ""
    status: int = 200
    transcription_count: int = 0
    synthesized_texts: list = field(default_factory=list)
    response_allowed: asyncio.Event = field(default_factory=asyncio.Event)
    """While cleared, responses are delayed."""

    def build_toml(self, name):
        return (
            f'[models.{name}]\nprovider = "openai-compatible"\nname = "s"\n'
            f'base_url = "{self.url}"\nvoices = ["ana"]\n'
        )

    async def handle_transcription(self, request):
        await request.read()
        self.transcription_count += 1
        await self.response_allowed.wait()
        return web.json_response({"text": self.transcript}, status=self.status)

    async def handle_synthesis(self, request):
        self.synthesized_texts.append((await request.json())["input"])
        await self.response_allowed.wait()
        audio = AudioClip(b"\x00\x10\x00\xf0" * 2400, 24000).encode_wav()
        return web.Response(body=audio, content_type="audio/wav", status=self.status)


@asynccontextmanager
async def run_speech_service(transcript=""):
    service, app = FakeSpeechService(transcript), web.Application(client_max_size=2**26)
    service.response_allowed.set()
    app.router.add_post("/v1/audio/transcriptions", service.handle_transcription)
    app.router.add_post("/v1/audio/speech", service.handle_synthesis)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    service.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    try:
        yield service
    finally:
        await runner.cleanup()
