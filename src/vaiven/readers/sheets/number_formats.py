"""Compiles Excel's number formats to functions. Dates and times are formatted as ISO 8601."""

import math
import operator
import re
from collections.abc import Callable
from datetime import date
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

type Formatter = Callable[[float], str]

# The formats that a file references by id only. Ids 5 to 8, 42 and 44 use the currency of the
# system locale, so without a definition they get no symbol.
BUILT_IN_FORMATS = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    18: "h:mm",
    19: "h:mm:ss",
    20: "h:mm",
    21: "h:mm:ss",
    22: "y h:mm",
    32: "h:mm",
    33: "h:mm:ss",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    **dict.fromkeys((*range(14, 18), *range(27, 32), 34, 35, 36, *range(50, 59)), "y"),
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
}

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]|[\\_*].|general|AM/PM|A/P|E[+-]|.', re.I | re.S)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
_EPOCH_ORDINAL = date(1899, 12, 30).toordinal()
_MAX_SERIAL_DAY = date.max.toordinal() - _EPOCH_ORDINAL


def format_general(value: float) -> str:
    """Format to Excel's 15 significant digits, but without an exponent for long integer ids."""
    return str(int(value)) if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"


@lru_cache(maxsize=1024)
def compile_format(code: str, is_1904_epoch: bool = False) -> Formatter:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if code.lower() in ("", "general", "@"):
        return format_general
    if _is_date(sections[0]):
        return _compile_datetime(sections[0], is_1904_epoch)
    sections = [tokens for tokens in sections[:3] if "@" not in tokens] or [[]]
    formatters = [_compile_section(tokens) for tokens in sections]
    conditions = [_CONDITION.search("".join(tokens)) for tokens in sections]

    # If only a color distinguishes negative numbers, the text needs a minus sign.
    shows_sign = len(formatters) > 1 and formatters[1](1.0) not in (formatters[0](1.0), "1")

    def format_signed(format_value: Formatter, value: float) -> str:
        text = format_value(abs(value))
        return f"-{text}" if value < 0 and text != format_value(0.0) else text

    def format_conditional(value: float) -> str:
        for format_value, condition in zip(formatters, conditions, strict=True):
            if condition is None or _COMPARISONS[condition[1]](value, float(condition[2])):
                return format_signed(format_value, value)
        return format_general(value)

    def format_by_sign(value: float) -> str:
        if value > 0:
            return formatters[0](value)
        if value == 0:
            return formatters[2 if len(formatters) > 2 else 0](0.0)
        return formatters[1](-value) if shows_sign else format_signed(formatters[0], value)

    return format_conditional if any(conditions) else format_by_sign


def _render_literals(tokens: list[str]) -> str:
    """Return the literal text of `tokens`: quoted text, escapes and currency symbols."""
    text = ""
    for token in tokens:
        if len(token) == 1:
            text += token
        elif token.startswith("[$"):
            text += token[2:-1].partition("-")[0]
        elif token[0] in '"\\':
            text += token[1:].removesuffix('"') if token[0] == '"' else token[1]
    return text


def _compile_section(tokens: list[str]) -> Formatter:
    """Compile one section of a format code to a formatter for non-negative numbers."""
    digit_indexes = [
        i for i, token in enumerate(tokens) if token in _DIGITS or token.lower() == "general"
    ]
    if not digit_indexes:
        # An empty section would hide the value, so it falls back to the General format.
        label = _render_literals(tokens).strip()
        return (lambda _: label) if label else format_general
    start, end = digit_indexes[0], digit_indexes[-1] + 1
    if start and tokens[start - 1] == ".":
        start -= 1
    scale = 100.0 ** tokens.count("%")
    while tokens[end : end + 1] == [","]:
        scale, tokens = scale / 1000, tokens[:end] + tokens[end + 1 :]
    body, suffix = tokens[start:end], _render_literals(tokens[end:]).rstrip()
    prefix = _render_literals(tokens[:start]).lstrip()
    if fraction := re.search(r"[?#]/([?#]+|[1-9]\d*)", "".join(tokens)):
        format_value = _compile_fraction(fraction[1], " " in _render_literals(body))
        suffix = suffix.lstrip("/0123456789")
    elif body[0].lower() == "general":
        format_value = format_general
    elif any(token.upper() in ("E+", "E-") for token in body):
        decimals = len(re.split("[Ee]", "".join(body))[0].partition(".")[2])
        format_value = f"{{:.{decimals}E}}".format
    elif set(body) == {"?"} and "-" in prefix:
        return lambda _: prefix  # The accounting formats' dash for zero.
    else:
        format_value = _compile_fixed(body)
    return lambda value: prefix + format_value(value * scale) + suffix


def _compile_fixed(body: list[str]) -> Formatter:
    point_index = body.index(".") if "." in body else len(body)
    integer_part, fraction = (
        body[:point_index],
        [token for token in body[point_index + 1 :] if token in _DIGITS],
    )
    decimals, optional_decimals = len(fraction), len(fraction) - fraction.count("0")
    is_mask = any(token not in (*_DIGITS, ",") for token in integer_part)
    is_grouped = "," in integer_part and not is_mask
    min_digits, spec = integer_part.count("0"), f"{',' if is_grouped else ''}.{decimals}f"
    unit, shift = Decimal(1).scaleb(-decimals), 10.0 ** min(decimals, 30)

    def format_value(value: float) -> str:
        # Excel rounds half up in decimal; Python rounds the binary value half to even.
        if abs(value * shift % 1 - 0.5) < 1e-3 or value > 1e12:
            text = format(Decimal(format_general(value)).quantize(unit, context=_ROUNDING), spec)
        else:
            text = format(value, spec)
        if optional_decimals:
            text = (text[:-optional_decimals] + text[-optional_decimals:].rstrip("0")).rstrip(".")
        if min_digits > 1 or is_mask:
            digits, dot, fraction_digits = text.partition(".")
            digits = digits.zfill(min_digits)
            text = (
                (_apply_mask(digits, integer_part) if is_mask else digits) + dot + fraction_digits
            )
        return text

    return format_value


def _apply_mask(digits: str, mask: list[str]) -> str:
    """Fill a `mask` such as 000-00-0000 with `digits`, from the right."""
    remaining, text = list(digits), ""
    for token in reversed(mask):
        if token not in _DIGITS:
            text = _render_literals([token] if token != "," else []) + text
        elif remaining:
            text = remaining.pop() + text
    return ("".join(remaining) + text).strip()


def _compile_fraction(denominator: str, is_mixed: bool) -> Formatter:
    def format_value(value: float) -> str:
        if denominator.isdigit():
            numerator, divisor = round(value * int(denominator)), int(denominator)
        else:
            nearest = Fraction(value).limit_denominator(10 ** len(denominator) - 1)
            numerator, divisor = nearest.as_integer_ratio()
        integer_part, numerator = divmod(numerator, divisor) if is_mixed else (0, numerator)
        return (
            f"{integer_part or ''} {numerator}/{divisor}".strip()
            if numerator
            else str(integer_part)
        )

    return format_value


def _is_date(tokens: list[str]) -> bool:
    return any(re.fullmatch(r"[ymdhs]|\[(h+|m+|s+)\]", token, re.I) for token in tokens)


def _compile_datetime(tokens: list[str], is_1904_epoch: bool) -> Formatter:
    letters = "".join(token.lower() for token in tokens if len(token) == 1)
    is_duration = any(re.fullmatch(r"\[(h+|m+|s+)\]", token, re.I) for token in tokens)
    has_time = is_duration or "h" in letters or "s" in letters
    has_date = not has_time or "y" in letters or "d" in letters
    has_seconds = "s" in letters or (is_duration and "m" not in letters)
    decimals = min(letters.partition("s.")[2].count("0"), 3)
    ticks_per_second = 10**decimals

    def format_value(value: float) -> str:
        if not math.isfinite(value) or (has_date and not 0 <= value < _MAX_SERIAL_DAY - 1462):
            return format_general(value)
        seconds, ticks = divmod(round(abs(value) * 86400 * ticks_per_second), ticks_per_second)
        days, seconds = (0, seconds) if is_duration else divmod(seconds, 86400)
        text = ""
        if has_date:
            # Excel counts the nonexistent 29 February 1900.
            days += 1462 if is_1904_epoch else days < 60
            text = date.fromordinal(_EPOCH_ORDINAL + days).isoformat()
        if has_time:
            text += f" {'-' * (value < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}"
            text += f":{seconds % 60:02}" if has_seconds else ""
            text += f".{ticks:0{decimals}}" if decimals else ""
        return text.lstrip()

    return format_value
