"""Inline rules for TeX, Windows paths, link destinations and the HTML tags that carry meaning."""

import re

from markdown_it.rules_inline.state_inline import StateInline

from vaiven.markdown import tex

_MAX_PATH_CHARACTERS = 260
_LINK_DESTINATION = re.compile(r"^[a-z][a-z\d+.-]+:|^[/#]|[./][a-z]{2}", re.IGNORECASE)
_PATH_PREFIX = re.compile(
    # A root, then directories of up to three words each.
    r"(?:(?<!\w)[A-Za-z]:|%\w+%|\\\\[\w.-]+|(?<![\w.])\.\.?)(?:\\[^\\\s]+(?: [^\\\s]+){0,2})*$"
)
_UNESCAPED_BACKSLASH = re.compile(r"(?<!\\)\\[^\W_]")
_UNC_PATH = re.compile(r"(?<![\w:\\])\\\\(?=[\w.$?-]+\\(?!\\))")
_TAG = re.compile(r"<br ?/?>|<(sup|sub)>([-+−]?\d{1,20})</\1>", re.IGNORECASE)
_SCRIPT_DIGITS = {
    "sup": str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻"),
    "sub": str.maketrans("0123456789+-−", "₀₁₂₃₄₅₆₇₈₉₊₋₋"),
}


def is_link_destination(url: str) -> bool:
    """Return False for the second factor of `[2+3](4)` and the value of `[Total]: 50`."""
    return _LINK_DESTINATION.search(url) is not None


def tokenize_math(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    formula = tex.match_formula(state.src, state.pos, state.posMax)
    if formula is None or (state.src[state.pos] == "\\" and _is_after_path(state)):
        return False
    if not silent:
        for index, line in enumerate(tex.convert_to_text(formula.source).split("\n")):
            if index:
                state.push("hardbreak", "br", 0)
            state.append_pending(line)
    state.pos = formula.end
    return True


def tokenize_backslash(state: StateInline, silent: bool) -> bool:
    """Treat a backslash in a path or a regular expression as a literal."""
    source, start = state.src, state.pos
    if source[start] != "\\":
        return False
    if _UNC_PATH.match(source, start):
        text = "\\\\"
    elif source.startswith("\\\\", start):
        return False
    elif _is_after_path(state) or _is_in_word_with_backslash(source, start):
        text = "\\"
    else:
        return False
    if not silent:
        state.append_pending(text)
    state.pos += len(text)
    return True


def tokenize_tag(state: StateInline, silent: bool) -> bool:
    if not (tag := _TAG.match(state.src, state.pos, state.posMax)):
        return False
    if not silent and tag[1]:
        state.append_pending(tag[2].translate(_SCRIPT_DIGITS[tag[1].lower()]))
    elif not silent:
        state.push("hardbreak", "br", 0)
    state.pos = tag.end()
    return True


def _is_after_path(state: StateInline) -> bool:
    start = max(0, state.pos - _MAX_PATH_CHARACTERS)
    return _PATH_PREFIX.search(state.src, start, state.pos) is not None


def _is_in_word_with_backslash(source: str, index: int) -> bool:
    prefix = source[max(0, index - _MAX_PATH_CHARACTERS) : index + 1].rsplit(maxsplit=1)[-1]
    suffix = source[index : index + _MAX_PATH_CHARACTERS].split(maxsplit=1)[0]
    return _UNESCAPED_BACKSLASH.search(prefix + suffix[1:]) is not None
