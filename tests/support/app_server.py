"""Base of the fake Telegram and WhatsApp servers: message recording and rate limits."""

import asyncio
import io
import time
from collections import defaultdict
from dataclasses import dataclass

import av
from aiohttp import web

from tests.support.server import wait_until


@dataclass
class SentMessage:
    chat: str
    kind: str
    """`text`, `image`, `voice`, `audio`, `video` or `document`."""
    text: str = ""
    """The text as displayed, without markup."""
    markup: str = ""
    file: bytes = b""
    name: str = ""
    id: str = ""


def get_utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


def is_mono_ogg_opus(data):
    with av.open(io.BytesIO(data)) as container:
        audio_codec = container.streams.audio[0].codec_context
        return (container.format.name, audio_codec.name, audio_codec.channels) == ("ogg", "opus", 1)


class FakeChannelServer:
    """A fake messaging API. Tests act as the user through the subclasses' `send_*` methods."""

    SECONDS_PER_MESSAGE = 1
    BURST_SIZE = 3

    def __init__(self):
        self.site_url = None
        self.duplicates_updates = False
        """Deliver every update twice."""
        self.burst_size = self.BURST_SIZE
        self.is_down = False
        """Respond to every send request with a server error."""
        self.response_allowed = asyncio.Event()
        """While cleared, a message is recorded but its HTTP response is delayed."""
        self.response_allowed.set()
        self.sent_messages, self.typing_indicators, self.request_bodies, self.files = [], [], [], {}
        self.violations = []
        self.throttled_count = self.failure_count = 0
        self._bucket_empty_at = defaultdict(float)
        self._blocked_until = defaultdict(float)

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.add_routes(self.build_routes())
        self._runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def texts(self):
        return [message.text for message in self.sent_messages if message.kind == "text"]

    async def wait_for_messages(self, count):
        await wait_until(lambda: len(self.sent_messages) >= count or self.violations)
        assert self.violations == []
        return self.sent_messages

    def store_file(self, content):
        self.files[file_id := f"{len(self.files) + 7000}"] = content
        return file_id

    def is_rate_limited(self, chat):
        """Return whether this send exceeds the rate limit; if so, block `chat` for an interval."""
        now = time.monotonic()
        if now < self._blocked_until[chat] - 0.05:
            self.violations.append("sent again before the wait was over")
        bucket_empty_at = max(self._bucket_empty_at[chat], now)
        if bucket_empty_at - now > (self.burst_size - 1) * self.SECONDS_PER_MESSAGE:
            self._blocked_until[chat] = now + self.SECONDS_PER_MESSAGE
            self.throttled_count += 1
            return True
        self._bucket_empty_at[chat] = bucket_empty_at + self.SECONDS_PER_MESSAGE
        return False
