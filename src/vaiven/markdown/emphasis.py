"""Decides whether a run of `*` or `_` is an emphasis delimiter or text.

CommonMark's flanking rules delete the operators of `20*30*40` and the underscores of `__init__`,
and reject `**注意：**请`. These rules replace them where they conflict with what models write.
"""

import re
import unicodedata
from typing import NamedTuple

from markdown_it.rules_inline.state_inline import Delimiter, StateInline

IS_FRAGMENT = "is_fragment"
"""An `env` key: the source is part of a line, so an unpaired delimiter is omitted."""
OPEN_RUN_LENGTHS = "open_run_lengths"
"""An `env` key: the lengths of the unclosed runs of `*`, which a line's fragments share."""

_LOOKAHEAD_CHARACTERS = 300
_CURRENCY = "$¢£¥\u20a0-\u20c0"
_OPERAND_END = re.compile(rf"[^\W_]|[)\]%°′″{_CURRENCY}]")
_OPERAND_START = re.compile(rf"[-+−]?(?:[^\W_]|[(\[√{_CURRENCY}]|\.\d)")
_SPACED_LEFT_OPERAND = re.compile(rf"[\d)%{_CURRENCY}] ?$")
_SPACED_RIGHT_OPERAND = re.compile(rf" ?[-+−(]*(?:[A-Z]{{0,2}}[{_CURRENCY}])?\.?\d")
_INTRAWORD_STRONG = re.compile(r"(?<=[^\W\d_]{2})\*\*[^\W\d_]{2,}\*\*")
_STRONG_LABEL = re.compile(r"\*\*[^*\n]{1,60}: ?\*\*")
_PARTICLES = "はがをにのともでなだ的了"
"""Japanese and Chinese particles, which follow a word and never start an operand."""
_PRICE_RANGE_END = re.compile(rf"-[{_CURRENCY}]")
_STAR_RUN = re.compile(r"\*+")
_LITERAL = re.compile(
    r"__(?:[a-z][a-z\d]*(?:_[a-z\d]+)*|[A-Z][A-Z\d]*(?:_[A-Z\d]+)*)__(?!\w)"  # __init__
    r"|(?<!\S)\*{2,}(?:[-/]\*{2,})+(?=[-/]\d)"  # ***-**-1234
    r"|\*\*/\*(?!\*)|\*(?=\.[a-z]|/(?!\w))"  # **/*.py, *.py, */
    r"|\*{4,}|_{3,}"
)


class _Role(NamedTuple):
    can_open: bool
    can_close: bool
    is_infix: bool = False
    """The run is between two operands, so it is an operator unless it is paired."""


_LITERAL_ROLE = _Role(False, False)


def tokenize_delimiter_run(state: StateInline, silent: bool) -> bool:
    start, marker = state.pos, state.src[state.pos]
    if silent or marker not in "*_":
        return False
    literal = _LITERAL.match(state.src, start, state.posMax)
    if literal and not _is_italic_closer(state, literal[0]):
        state.append_pending(literal[0])
        state.pos = literal.end()
        return True
    scanned = state.scanDelims(start, marker == "*")
    end = start + scanned.length
    if not (state.delimiters or state.env.get(IS_FRAGMENT)):
        state.env[OPEN_RUN_LENGTHS] = set()
    open_lengths = state.env.setdefault(OPEN_RUN_LENGTHS, set())
    is_open = scanned.length in open_lengths
    role = _get_role(state.src, start, end, _Role(scanned.can_open, scanned.can_close), is_open)
    if marker == "*" and (role.can_close if is_open else role.can_open):
        open_lengths ^= {scanned.length}
    is_omitted = state.env.get(IS_FRAGMENT) and role != _LITERAL_ROLE and not role.is_infix
    for _ in range(scanned.length):
        state.push("text", "", 0).content = "" if is_omitted else marker
        index = len(state.tokens) - 1
        state.delimiters.append(
            Delimiter(ord(marker), scanned.length, index, -1, role.can_open, role.can_close)
        )
    state.pos = end
    return True


def _is_italic_closer(state: StateInline, literal: str) -> bool:
    """Distinguish the closing `*` of `*yes*/*no*` from the wildcard of `src/*.py`."""
    previous = state.src[state.pos - 1 : state.pos]
    return literal == "*" and previous.isalnum() and bool(state.delimiters)


def _get_role(source: str, start: int, end: int, default_role: _Role, is_open: bool) -> _Role:
    """`is_open` is whether an earlier run of the same length is unclosed."""
    previous, following = source[start - 1] if start else " ", source[end : end + 1] or " "
    if source[start] == "_":
        return _Role(default_role.can_open and previous not in "/\\.", default_role.can_close)
    is_single = end - start == 1
    if is_open and _is_irregular_closer(source, start, end):
        return _Role(False, True)
    is_padded = previous.isspace() or following.isspace()
    is_price_range = not is_single and _PRICE_RANGE_END.match(source, end)
    if (is_single or not (is_padded or is_price_range)) and _is_between_numbers(source, start, end):
        return _LITERAL_ROLE
    is_unspaced = _is_unspaced_script(previous) or _is_unspaced_script(following)
    if _is_infix(source, start, end) and (is_single or not is_unspaced):
        if not is_open and _STRONG_LABEL.match(source, start):
            return _Role(True, False)
        return _get_infix_role(source, start, end)
    if is_unspaced:
        return _Role(not following.isspace(), not previous.isspace() and not _is_opening(previous))
    is_wildcard = not previous.isspace() and (
        following in ")]},;/\\.@" or (following == previous and following in "\"'")
    )
    ends_label = not is_single and previous in ":.!?"
    return _Role(
        default_role.can_open and not is_wildcard and previous != "\\",
        (default_role.can_close or ends_label) and not _is_opening(previous),
    )


def _is_irregular_closer(source: str, start: int, end: int) -> bool:
    """Detect the closers in `*Model 3* 2024`, `**Total: **5` and `**"a"**s`."""
    if end - start == 1:
        is_candidate = source[start - 1 : start].strip() and source.startswith(" ", end)
        is_candidate = is_candidate and _is_between_numbers(source, start, end)
    else:
        is_candidate = source.endswith((": ", "`", '"', "”", "»"), 0, start)
    return bool(is_candidate) and not _has_later_closer(source, start, end)


def _get_infix_role(source: str, start: int, end: int) -> _Role:
    previous, following = source[start - 1], source[end]
    has_later_closer = _has_later_closer(source, start, end)
    if end - start > 1:
        if not previous.isascii() and previous.isalpha() and following.isalpha():
            return _Role(True, True)  # A prefix or suffix, as in Arabic.
        can_open = _INTRAWORD_STRONG.match(source, start) is not None
        has_opener = source.find("**", max(0, start - _LOOKAHEAD_CHARACTERS), start) >= 0
        return _Role(can_open, has_opener and not has_later_closer, is_infix=True)
    if _is_unspaced_script(previous) and _is_unspaced_script(following):
        return _Role(has_later_closer, not has_later_closer, is_infix=True)
    return _LITERAL_ROLE


def _has_later_closer(source: str, start: int, end: int) -> bool:
    """Return whether the next non-infix run of this length can only close."""
    for run in _STAR_RUN.finditer(source, end, end + _LOOKAHEAD_CHARACTERS):
        is_operator = _is_infix(source, *run.span()) or _is_between_numbers(source, *run.span())
        if len(run[0]) == end - start and not is_operator:
            previous = source[run.start() - 1]
            return not (previous.isspace() or _is_opening(previous))
    return False


def _is_between_numbers(source: str, start: int, end: int) -> bool:
    left_operand = _SPACED_LEFT_OPERAND.search(source, max(0, start - 2), start)
    return bool(left_operand and _SPACED_RIGHT_OPERAND.match(source, end))


def _is_infix(source: str, start: int, end: int) -> bool:
    has_left_operand = start and _OPERAND_END.match(source, start - 1)
    return bool(
        has_left_operand and _OPERAND_START.match(source, end) and source[end] not in _PARTICLES
    )


def _is_opening(character: str) -> bool:
    return unicodedata.category(character) == "Ps"


def _is_unspaced_script(character: str) -> bool:
    """Detect Chinese, Japanese, Korean and Thai, which put no space around emphasis."""
    is_wide = unicodedata.east_asian_width(character) in "WF"
    return (is_wide and unicodedata.category(character) != "So") or "\u0e01" <= character <= "๛"
