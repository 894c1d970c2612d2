"""Tells from the preceding text whether a reply uses a control tag or only mentions it."""

import re

_FENCE = "```"
_OPENING_QUOTE = re.compile(r"""(?:^|[\s(\[=])[rf]?["']\Z|[“«\u2018]\Z""")
_MID_SENTENCE = re.compile(r"[\w,] \Z")
_TAIL_CHARACTERS = 4


class QuotingState:
    """The Markdown context at the end of the text that `feed` has received."""

    def __init__(self) -> None:
        self.in_fence = False
        self.follows_colon = False
        self._in_inline_code = False
        self._line_start = self._line_tail = ""

    def feed(self, text: str) -> None:
        """`text` must not end inside a fence's backticks."""
        self.in_fence ^= text.count(_FENCE) % 2 == 1
        if stripped := text.rstrip():
            self.follows_colon = stripped.endswith((":", "\uff1a"))
        _, newline, line = text.rpartition("\n")
        if newline:
            self._in_inline_code, self._line_start, self._line_tail = False, "", ""
        self._in_inline_code ^= line.replace(_FENCE, "").count("`") % 2 == 1
        self._line_start = self._line_start or line.lstrip()[:1]
        self._line_tail = (self._line_tail + line)[-_TAIL_CHARACTERS:]

    @property
    def is_quoted(self) -> bool:
        """In inline code or a block quote, or right after an opening quotation mark."""
        in_markup = self._in_inline_code or self._line_start == ">"
        tail = self._line_tail
        return in_markup or tail.endswith("`") or bool(_OPENING_QUOTE.search(tail))

    @property
    def is_mid_sentence(self) -> bool:
        return bool(_MID_SENTENCE.search(self._line_tail))
