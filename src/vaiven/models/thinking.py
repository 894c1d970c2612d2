"""Separates `<think>` blocks from visible text, wherever the tokens split the tags."""

import re

from vaiven.models.base import Reasoning, Retraction
from vaiven.models.quoting import QuotingState

_TAGS = ("<think>", "</think>", "<thinking>", "</thinking>")
_TAG = re.compile("|".join(_TAGS))
_MAX_TAG_LENGTH = max(map(len, _TAGS))

type FilteredChunk = str | Reasoning | Retraction


class ThinkingFilter:
    """One for each reply. A tag in code or in quotes is text: the reply is about the tag."""

    def __init__(self, reasons_first: bool = False) -> None:
        self.visible_chunks: list[str] = []
        self.is_plain = False
        """Whether text without a `<` would pass unchanged."""
        self.closed_reasoning = False
        self.retracted = False
        self._closing_tag = "</think>" if reasons_first else None
        # A reply that should open with reasoning may have none, which only its end shows.
        self._undecided: list[str] | None = [] if reasons_first else None
        self._partial_tag = ""
        self._quoting, self._scanned_count = QuotingState(), 0

    def feed(self, text: str) -> list[FilteredChunk]:
        chunks: list[FilteredChunk] = []
        text, position = self._partial_tag + text, 0
        for tag in _TAG.finditer(text):
            self._emit_text(text[position : tag.start()], chunks)
            self._handle_tag(tag[0], chunks)
            position = tag.end()
        start = text.rfind("<", max(position, len(text) - _MAX_TAG_LENGTH))
        if start < 0 or not any(tag.startswith(text[start:]) for tag in _TAGS):
            start = len(text)
        self._emit_text(text[position:start], chunks)
        self._partial_tag = text[start:]
        self.is_plain = bool(self.visible_chunks) and not (self._partial_tag or self._closing_tag)
        return chunks

    def finish(self, complete: bool) -> list[FilteredChunk]:
        """Flush the buffered text. `complete` is false if a limit ended the reply."""
        chunks: list[FilteredChunk] = []
        self._emit_text(self._partial_tag, chunks)
        if undecided := "".join(self._undecided or ()).strip():
            chunks.append(undecided if complete else Reasoning(undecided))
        return chunks

    def _handle_tag(self, tag: str, chunks: list[FilteredChunk]) -> None:
        is_closing = tag.startswith("</")
        if tag == self._closing_tag or (is_closing and self._undecided is not None):
            if self._undecided:
                chunks.append(Reasoning("".join(self._undecided)))
            self._closing_tag = self._undecided = None
            self.closed_reasoning = True
        elif self._closing_tag or self._is_mentioned(is_closing):
            self._emit_text(tag, chunks)
        elif not is_closing:
            self._closing_tag = f"</{tag[1:]}"
        elif self.visible_chunks and not self.closed_reasoning:
            # The chat template opened the block, so all the text so far was reasoning.
            chunks += [Retraction(), Reasoning("".join(self.visible_chunks))]
            self.visible_chunks, self._quoting, self._scanned_count = [], QuotingState(), 0
            self.closed_reasoning = self.retracted = True

    def _is_mentioned(self, is_closing: bool) -> bool:
        quoting = self._quoting
        quoting.feed("".join(self.visible_chunks[self._scanned_count :]))
        self._scanned_count = len(self.visible_chunks)
        return quoting.in_fence or quoting.is_quoted or (is_closing and quoting.is_mid_sentence)

    def _emit_text(self, text: str, chunks: list[FilteredChunk]) -> None:
        if not (self.visible_chunks or self._closing_tag):
            text = text.lstrip()
        if not text:
            return
        if self._undecided is not None:
            self._undecided.append(text)
        elif self._closing_tag:
            chunks.append(Reasoning(text))
        else:
            self.visible_chunks.append(text)
            chunks.append(text)
