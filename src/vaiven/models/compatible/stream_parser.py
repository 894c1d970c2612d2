"""Parses a Chat Completions byte stream into response chunks. No I/O.

This runs for every token, so text-only chunks take a fast path.
"""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from vaiven.models.base import Reasoning, ResponseChunk, ToolCall, ToolSpec, Usage
from vaiven.models.compatible.reasoning import ReasoningReplay
from vaiven.models.connection import MAX_EVENT_BYTES
from vaiven.models.content import ContentFilter
from vaiven.models.discovery import get_nested
from vaiven.models.errors import FILTERED_NOTICE, TRUNCATED_NOTICE, ProviderError
from vaiven.models.generated_media import build_generated_media
from vaiven.models.normalization import encode_replay, generate_call_id, is_json_object
from vaiven.models.sse import SseSplitter

_ERROR_FINISH_REASONS = ("error", "abort", "insufficient_system_resource")


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Audio(Struct, gc=False):
    data: bytes | None = None
    transcript: str | None = None


class _Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: str | None = None
    reasoning_details: list[Any] | None = None
    tool_calls: list[_CallDelta] | None = None
    audio: _Audio | None = None
    images: list[Any] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: Any = None
    prompt_cache_hit_tokens: int | None = None
    """DeepSeek's name for the cached tokens."""


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    message: Any = None
    """Older vLLM sends an error's fields at the top level."""


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


@dataclass(slots=True)
class _PartialCall:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: Any = None

    def is_followed_by(self, call_id: str | None) -> bool:
        """Whether a delta with a name starts another call: some servers number every call 0."""
        if call_id and self.id:
            return call_id != self.id
        return is_json_object("".join(self.arguments))


class StreamParser:
    """Raises `ProviderError` for an error event, and `ValueError` for a malformed stream."""

    def __init__(self, author: str, reasons_first: bool, tools: Sequence[ToolSpec] = ()) -> None:
        self.content = ContentFilter(reasons_first, tools)
        self.has_progress = True
        """Whether the last `feed` held part of the reply, and not only heartbeats."""
        self.done = False
        self.finish_reason: str | None = None
        self._author = author
        self._lines = SseSplitter(b"\n")  # Some servers omit the blank line after an event.
        self._event = b""
        self._usage: _Usage | None = None
        self._calls: list[_PartialCall] = []
        self._calls_by_index: dict[int | None, _PartialCall] = {}
        self._reasoning = ReasoningReplay()
        self._samples = bytearray()
        self._transcript: list[str] = []

    @property
    def is_truncated(self) -> bool:
        return self.finish_reason in ("length", "content_filter")

    def feed(self, data: bytes) -> Iterator[ResponseChunk]:
        self.has_progress = False
        for line in self._lines.feed(data):
            if line[:5] == b"data:":
                event = self._event + line[5:]
                try:
                    chunk = _decode_chunk(event)
                except msgspec.DecodeError:
                    self._buffer_event(event)
                    continue
                self._event = b""
                yield from self._parse_chunk(chunk)
            elif self._event and not line.strip():
                raise ValueError("an event is not a chunk")
            elif line and line.startswith((b"error:", b'{"error"')):
                raise ProviderError.from_response(None, line.removeprefix(b"error:"))

    def parse_response(self, body: bytes) -> list[ResponseChunk]:
        """Parse the `body` of a non-streaming response."""
        chunk = _decode_chunk(body)
        self.done = bool(chunk.choices)
        return self._parse_chunk(chunk)

    def finish(self) -> Iterator[ResponseChunk]:
        is_truncated = self.is_truncated
        yield from self.content.finish(not is_truncated, has_native_calls=bool(self._calls))
        if self._samples:
            yield build_generated_media(
                bytes(self._samples), "audio/pcm", "".join(self._transcript) or None
            )
        yield from self._build_tool_calls(is_truncated)
        if is_truncated:
            yield TRUNCATED_NOTICE if self.finish_reason == "length" else FILTERED_NOTICE
        if usage := self._usage:
            cached_tokens = get_nested(usage.prompt_tokens_details, "cached_tokens")
            cached_tokens = (
                cached_tokens if isinstance(cached_tokens, int) else usage.prompt_cache_hit_tokens
            )
            yield Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached_tokens or 0)

    def _buffer_event(self, event: bytes) -> None:
        """Handle an undecodable `event`: `[DONE]`, or a chunk that continues on the next line."""
        if event.strip() == b"[DONE]":
            self.done = True
        elif len(event) > MAX_EVENT_BYTES:
            raise ValueError("an event is too long")
        else:
            self._event = event.strip()

    def _parse_chunk(self, chunk: _Chunk) -> list[Any]:
        if chunk.error or (chunk.message and not chunk.choices):
            raise ProviderError.from_response(None, {"error": chunk.error or chunk.message})
        if chunk.usage:
            self._usage = chunk.usage
        if not chunk.choices:
            return []
        choice = chunk.choices[0]
        if choice.finish_reason:
            if choice.finish_reason in _ERROR_FINISH_REASONS:
                raise ProviderError.from_response(None, {"code": choice.finish_reason})
            self.finish_reason = choice.finish_reason
        delta = choice.delta or choice.message
        if delta is None:
            return []
        chunks: list[Any] = []
        if (reasoning := delta.reasoning_content or delta.reasoning) and isinstance(reasoning, str):
            chunks.append(Reasoning(reasoning))
            self._reasoning.add_text(
                "reasoning_content" if delta.reasoning_content else "reasoning", reasoning
            )
            self.has_progress = True
        elif delta.reasoning_content is not None:
            self._reasoning.add_text("reasoning_content", "")
        if text := delta.content or delta.refusal:
            self.has_progress = True
            chunks += self.content.feed(text) if isinstance(text, str) else self._parse_blocks(text)
        if delta.tool_calls or delta.audio or delta.images or delta.reasoning_details:
            self.has_progress = True
            self._accumulate_delta(delta)
            chunks += self._parse_blocks(delta.images or [])
        return chunks

    def _parse_blocks(self, blocks: list[Any]) -> Iterator[ResponseChunk]:
        for block in blocks:
            if isinstance(reasoning_blocks := get_nested(block, "thinking"), list):
                yield Reasoning(
                    "".join(
                        str(get_nested(reasoning, "text") or "") for reasoning in reasoning_blocks
                    )
                )
            elif get_nested(block, "type") == "text" and (text := get_nested(block, "text")):
                yield from self.content.feed(str(text))
            # A remote image URL is not fetched: the server could name any host.
            elif (url := str(get_nested(block, "image_url", "url"))).startswith("data:"):
                media_type, _, data = url.removeprefix("data:").partition(",")
                yield build_generated_media(b64decode(data), media_type)

    def _accumulate_delta(self, delta: _Delta) -> None:
        if delta.audio:
            self._samples += delta.audio.data or b""
            self._transcript.append(delta.audio.transcript or "")
        self._reasoning.add_details(delta.reasoning_details or ())
        for call_delta in delta.tool_calls or ():
            function = call_delta.function or _Function()
            call = self._calls_by_index.get(call_delta.index)
            if call is None or (function.name and call.is_followed_by(call_delta.id)):
                call = self._calls_by_index[call_delta.index] = _PartialCall(call_delta.id)
                self._calls.append(call)
            call.id = call.id or call_delta.id
            call.name = call.name or function.name or ""
            call.extra_content = call_delta.extra_content or call.extra_content
            if isinstance(function.arguments, dict):
                call.arguments = [msgspec.json.encode(function.arguments).decode()]
            elif function.arguments:
                call.arguments.append(function.arguments)

    def _build_tool_calls(self, is_truncated: bool) -> Iterator[ToolCall]:
        message = self._reasoning.build_message_fields()
        seen_ids: set[str] = set()
        for call in self._calls:
            arguments = "".join(call.arguments)
            if is_truncated and not is_json_object(arguments):
                continue
            replay_data: dict[str, Any] = {"message": message} if message and not seen_ids else {}
            if call.extra_content:
                replay_data["call"] = {"extra_content": call.extra_content}
            call_id = call.id if call.id and call.id not in seen_ids else generate_call_id()
            seen_ids.add(call_id)
            yield ToolCall(
                call_id, call.name, arguments or "{}", encode_replay(self._author, replay_data)
            )
