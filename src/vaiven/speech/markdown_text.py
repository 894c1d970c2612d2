"""Converts streaming Markdown to plain text for synthesis.

A document parser needs a construct's end before it can parse its start, which would delay speech.
So the text is consumed one character at a time, which makes token boundaries irrelevant, and split
into the smallest units that parse alone: a word, a link, a code span or a formula.
"""

import re
import unicodedata
from collections.abc import Iterator

from vaiven.markdown import blocks, tex
from vaiven.markdown.emphasis import IS_FRAGMENT, OPEN_RUN_LENGTHS
from vaiven.markdown.inline import is_link_destination
from vaiven.markdown.parser import build_parser

_MAX_UNIT_LENGTH = 400

_FENCE = re.compile(r"(`{3,})[^`]*$|(~{3,})")
_BULLET = re.compile(r"[-+*•]|\d{1,9}[.)]")
_BLOCK_MARKER = re.compile(r"#{1,6}|>+|[-+*•]|\[[ xX]\]|\[[^\]]+\]:|[-=*_|:]{3,}")
_TAGS = "a|b|br|code|details|div|em|i|img|kbd|li|ol|p|span|strong|sub|summary|sup|u|ul"
_TAG = re.compile(rf"</?(?:{_TAGS})(?:\s+[\w-]+=[^<>]*)?\s*/?>")
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)")
_UNCLOSED = re.compile(rf"`|\[[^\]]*$|\]\([^)]*$|<(?:{_TAGS})(?:\s[^>]*)?$")
_URL = re.compile(r"(?:\b[a-z]{2,10}://|\bwww\.|\bdata:\w+/)[!-~]*[\w/=#]", re.I | re.A)
_MARKUP = re.compile(r"[*_`\[<&\\~$]")
_OPEN_OPERAND = re.compile(r"[\d)%€$£]\*?$")
"""The next word decides whether a `*` here, or at its start, is an operator."""
_IDENTIFIER = re.compile(r"[\w .,:/@+%$-]{1,40}")
_ARITHMETIC = re.compile(r"(?=.*\d)(?:[-+−*×/÷=^<>%().,\d\s$€£¥₹]|(?<![^\W\d])[^\W\d_](?![\w(]))+")
_INLINE_PARSER = build_parser()


def is_wide_character(character: str) -> bool:
    """Return whether `character` is CJK, where each character is about one syllable."""
    return unicodedata.east_asian_width(character) in "WF"


class PlainTextConverter:
    """Yields plain text fragments, with a space between words and a newline after each line."""

    def __init__(self) -> None:
        self._unit = ""
        self._fence = ""
        self._indent = 0
        self._line_has_words = False
        self._line_is_blank = True
        self._code_may_start = True
        self._in_list = False
        self._line = ""
        self._marker = ""
        """A block marker that the next word may show to be an operator."""
        self._in_calculation = False
        self._math_closer = ""
        self._previous_letter = ""
        """In a script without spaces, the letter before `_unit`."""
        self._open_run_lengths: set[int] = set()

    def feed(self, text: str) -> Iterator[str]:
        for character in text:
            if character == "\n":
                yield from self.end_line()
            elif self._line_is_blank and character.isspace():
                self._indent += 4 if character == "\t" else 1
            else:
                self._line_is_blank = False
                self._line += character if len(self._line) < _MAX_UNIT_LENGTH else ""
                yield from self._consume_character(character)

    def end_line(self) -> Iterator[str]:
        is_code = self._is_in_code()
        if self._math_closer:
            yield from self._flush_math()
        elif not is_code and self._unit.strip() in tex.DISPLAY_DELIMITERS:
            self._math_closer = tex.DISPLAY_DELIMITERS[self._unit.strip()]
        elif not is_code:
            yield from self._flush_unit()
            yield "\n"
        elif self._fence and re.fullmatch(rf"[>\s]*{self._fence}+\s*", self._unit):
            self._fence = ""
        self._code_may_start = self._line_is_blank or is_code
        self._in_calculation = blocks.starts_calculation(self._line) or (
            self._in_calculation and blocks.is_arithmetic(self._line)
        )
        self._unit = self._line = self._marker = self._previous_letter = ""
        self._indent = 0
        self._open_run_lengths.clear()
        self._line_has_words, self._line_is_blank = False, True

    def _is_in_code(self) -> bool:
        is_indented = self._indent >= 4 and self._code_may_start and not self._in_list
        return is_indented or bool(self._fence)

    def _consume_character(self, character: str) -> Iterator[str]:
        is_full = len(self._unit) >= _MAX_UNIT_LENGTH
        if self._math_closer:
            self._unit += character
            if is_full and character.isspace():
                yield from self._flush_math()
        elif self._is_in_code():
            self._unit += "" if is_full else character
        elif character.isspace() and (
            is_full or not (self._has_open_markup() or self._ends_in_operand())
        ):
            yield from self._flush_unit()
            yield " "
        elif is_full and len(self._unit) < 2 * _MAX_UNIT_LENGTH and _URL.search(self._unit):
            # The rest of a long URL is dropped, except the parenthesis that closes its link.
            self._unit += character if character == ")" else ""
        else:
            self._unit += character
            if is_full or (is_wide_character(character) and not self._has_open_markup()):
                yield from self._flush_unit()
                self._previous_letter = character if character.isalpha() and not is_full else ""

    def _has_open_markup(self) -> bool:
        unit = _CODE_SPAN.sub("", self._unit)
        return bool(_UNCLOSED.search(unit)) or tex.has_open_formula(unit)

    def _ends_in_operand(self) -> bool:
        return bool(_OPEN_OPERAND.search(self._unit[-2:])) and not _BULLET.fullmatch(self._unit)

    def _flush_math(self) -> Iterator[str]:
        formula, closer, rest = self._unit.partition(self._math_closer)
        if closer or self._line_is_blank:
            self._math_closer = ""
        self._unit = ""
        yield f"{tex.convert_to_text(formula)} {_convert_unit(rest, self._open_run_lengths)}"
        yield "\n"

    def _is_marker_text(self, word: str) -> bool:
        if self._marker.endswith("]:"):
            return not is_link_destination(word)
        is_operand = self._in_calculation and blocks.is_arithmetic(word)
        return is_operand or blocks.starts_with_operator(f"{self._marker} {word}")

    def _flush_unit(self) -> Iterator[str]:
        unit, self._unit = self._unit, ""
        previous_letter, self._previous_letter = self._previous_letter, ""
        if unit and not self._line_has_words:
            if fence := _FENCE.match(unit):
                self._fence = fence[1] or fence[2]
                return
            if _BULLET.fullmatch(unit):
                self._in_list = True
            elif self._indent == 0 and self._code_may_start:
                self._in_list = False
            self._code_may_start = False
            if _BLOCK_MARKER.fullmatch(unit):
                self._marker = unit
                return
            self._line_has_words = True
            if self._marker and self._is_marker_text(unit):
                yield f"{self._marker} "
        text = _convert_unit(previous_letter + unit, self._open_run_lengths)
        if words := text.removeprefix(previous_letter):
            yield words


def _convert_unit(unit: str, open_run_lengths: set[int]) -> str:
    if _MARKUP.search(unit):
        unit = "".join(_strip_markup(unit, open_run_lengths)).replace("~~", "")
    unit = _URL.sub("", unit).replace("|", ",")
    return "".join(filter(_is_pronounceable, unit))


def _strip_markup(unit: str, open_run_lengths: set[int]) -> Iterator[str]:
    source = re.sub(r"\[\^\w+\]", "", unit)
    env = {IS_FRAGMENT: True, OPEN_RUN_LENGTHS: open_run_lengths}
    for token in _INLINE_PARSER.parseInline(source, env)[0].children or ():
        if token.type == "text":
            yield _TAG.sub(" ", token.content)
        elif token.type == "hardbreak":
            yield " "
        # A name or a calculation in backticks is spoken; other inline code is skipped.
        elif token.type == "code_inline" and (
            _IDENTIFIER.fullmatch(token.content) or _ARITHMETIC.fullmatch(token.content)
        ):
            yield token.content


def _is_pronounceable(character: str) -> bool:
    if unicodedata.category(character) in ("So", "Sk", "Me", "Cs", "Co", "Cc"):
        return character in "°^℃℉№"
    return character != "\ufe0f"
