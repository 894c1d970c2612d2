"""Splits a model's streamed content into visible text, reasoning and tool calls."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from vaiven.models.base import ResponseChunk, Retraction, ToolCall, ToolSpec
from vaiven.models.text_calls import FENCE, OPENING_TAGS, split_tool_calls
from vaiven.models.thinking import ThinkingFilter

_find_marker = re.compile(r"[<\[{`]").search
_FENCE = re.compile(FENCE)
_PARTIAL_FENCE = re.compile(r"``?|```[a-z_]{0,9}")
_MAX_OPENING_CHARACTERS = 256


class ContentFilter:
    """One for each reply. Text is buffered only from where a tool call may start."""

    def __init__(self, reasons_first: bool, tools: Sequence[ToolSpec] = ()) -> None:
        self.thinking = ThinkingFilter(reasons_first)
        self._tools = tools
        self._is_plain = False
        self._partial_opening = ""
        self._buffer: list[str] = []

    def feed(self, text: str) -> list[ResponseChunk]:
        if self._is_plain and not _find_marker(text):
            self.thinking.visible_chunks.append(text)
            return [text]
        chunks = self._filter_calls(self.thinking.feed(text))
        self._is_plain = self.thinking.is_plain and not (self._partial_opening or self._buffer)
        return chunks

    def finish(self, complete: bool, has_native_calls: bool = False) -> Iterator[ResponseChunk]:
        """`complete` is false if a limit ended the reply."""
        yield from self._filter_calls(self.thinking.finish(complete))
        if text := self._partial_opening + "".join(self._buffer):
            preceding_text = "".join(self.thinking.visible_chunks).removesuffix(text)
            for chunk in split_tool_calls(text, preceding_text, self._tools, complete):
                # A server that parsed the calls may also leave their text in the content.
                if not (has_native_calls and isinstance(chunk, ToolCall)):
                    yield chunk

    def _filter_calls(self, chunks: Sequence[ResponseChunk]) -> list[ResponseChunk]:
        filtered: list[ResponseChunk] = []
        for chunk in chunks:
            if isinstance(chunk, Retraction):
                self._partial_opening, self._buffer = "", []
            if not isinstance(chunk, str):
                filtered.append(chunk)
            elif self._buffer:
                self._buffer.append(chunk)
            elif text := self._buffer_from_opening(self._partial_opening + chunk):
                filtered.append(text)
        return filtered

    def _buffer_from_opening(self, text: str) -> str:
        """Returns the text before the first possible call."""
        self._partial_opening, position = "", 0
        while marker := _find_marker(text, position):
            start, position = marker.span()
            candidate = "".join(text[start : start + _MAX_OPENING_CHARACTERS].split())
            unfenced = candidate[fence.end() :] if (fence := _FENCE.match(candidate)) else candidate
            if text.endswith("`", 0, start):  # Inline code, or the rest of a fence.
                continue
            if unfenced.startswith(self._openings):
                self._buffer.append(text[start:])
                return text[:start]
            if len(text) - start < _MAX_OPENING_CHARACTERS and (
                _PARTIAL_FENCE.fullmatch(candidate)
                or any(opening.startswith(unfenced) for opening in self._openings)
            ):
                self._partial_opening = text[start:]
                return text[:start]
        return text

    @cached_property
    def _openings(self) -> tuple[str, ...]:
        """Without whitespace. Untagged formats count only with a declared tool."""
        objects = [f'{{"name":"{tool.name}"' for tool in self._tools]
        objects += ['{"type":"function"', '{"arguments":'] if self._tools else []
        python_calls = (f"[{tool.name}(" for tool in self._tools)
        arrays = (f"[{opening}" for opening in objects)
        return (*OPENING_TAGS, "<function=", *objects, *arrays, *python_calls)
