"""Passes a vendor's server-sent events to its SDK, with a fast path for plain text.

An SDK and Pydantic AI spend several times the per-token CPU budget on each event. Most events only
append text to an open block, and nothing later depends on them. So once the SDK has returned the
text of one such event, the following ones are decoded here, until an event of another type arrives.
That one goes to the SDK.
"""

import re
from collections import deque
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from vaiven.models.connection import ResponseStream
from vaiven.models.errors import build_model_error
from vaiven.models.sse import SseSplitter

_HEARTBEAT = re.compile(rb'data: ?\{ ?"type": ?"(?:ping|keepalive)"')


class _AnthropicDelta(Struct, forbid_unknown_fields=True, gc=False):
    type: Literal["text_delta"]
    text: str


class _AnthropicText(Struct, gc=False):
    type: Literal["content_block_delta"]
    delta: _AnthropicDelta


class _OpenAIText(Struct, gc=False):
    type: Literal["response.output_text.delta"]
    delta: str


class _GooglePart(Struct, forbid_unknown_fields=True, gc=False):
    text: str


class _GoogleContent(Struct, gc=False):
    parts: tuple[_GooglePart]


class _GoogleCandidate(Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    content: _GoogleContent
    index: int = 0
    safety_ratings: Any = None


class _GoogleText(Struct, gc=False):
    candidates: tuple[_GoogleCandidate]


_TEXT_DECODERS: dict[str, tuple[Callable[[bytes], Any], Callable[[Any], str]]] = {
    "anthropic": (msgspec.json.Decoder(_AnthropicText).decode, lambda event: event.delta.text),
    "openai": (msgspec.json.Decoder(_OpenAIText).decode, lambda event: event.delta),
    "google": (
        msgspec.json.Decoder(_GoogleText).decode,
        lambda event: event.candidates[0].content.parts[0].text,
    ),
}


class SseReader:
    def __init__(self, body: ResponseStream, vendor: str) -> None:
        self.body = body
        self._decode, self._get_text = _TEXT_DECODERS[vendor]
        self._pending_events: deque[bytes] = deque()
        self._splitter = SseSplitter(b"\n\n")
        self._last_event = b""

    async def read_event(self) -> bytes:
        """Return the next raw event for the SDK, or `b""` at EOF."""
        if not self._pending_events:
            await self._read_events()
        self._last_event = self._pending_events.popleft()
        return self._last_event

    def is_last_event_text(self, text: str) -> bool:
        """Return whether `text` is the whole last event, so the SDK buffers no earlier text."""
        return "<" not in text and self._decode_text(self._last_event) == text

    async def read_text_event(self) -> str | None:
        """Consume the next event if it is text-only; otherwise leave it for the SDK."""
        if not self._pending_events:
            await self._read_events()
        if (text := self._decode_text(self._pending_events[0])) is not None:
            self._pending_events.popleft()
        return text

    def _decode_text(self, event: bytes) -> str | None:
        try:
            return self._get_text(self._decode(event.partition(b"data:")[2]))
        except ValueError:
            return None

    async def _read_events(self) -> None:
        is_first_read = True
        while not self._pending_events:
            data = await self.body.read(reset_timeout=is_first_read)
            is_first_read = False
            try:
                events = self._splitter.feed(data.replace(b"\r", b""))
            except ValueError as error:
                raise build_model_error("model_cut_off", str(error)) from None
            for event in events:
                # Gateways send comments as heartbeats, which Google's SDK takes for errors.
                is_comment = not event.strip() or (event[:1] == b":" and b"\ndata:" not in event)
                if not (is_comment or (len(event) < 120 and _HEARTBEAT.search(event))):
                    self._pending_events.append(event + b"\n\n")
            if not data:
                self._pending_events.append(bytes(self._splitter.buffer))
                self._splitter.buffer.clear()
