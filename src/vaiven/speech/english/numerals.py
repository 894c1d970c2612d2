"""Rewrites numbers and calculations in the one notation that the normalization rules match."""

import re
import unicodedata

CURRENCY_SIGN = "[$£¥฿\u20a0-\u20c0]"
NUMBER_START = r"(?<!\d)(?<!\d[.,])"
NUMBER_END = r"(?![.,]?\d)"
"""With `NUMBER_START`, keeps a pattern from matching part of a number."""

_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_POWERS = {"²": " squared ", "³": " cubed "}
_CURRENCY_CODE = r"(?:USD|EUR|GBP|JPY|INR|BRL|CHF|CAD|AUD|MXN|SEK|NOK|DKK|PLN|Rs\.?|Rp|kr|zł)"
_CURRENCY_BEFORE = re.compile(rf"(?:{CURRENCY_SIGN}|\b{_CURRENCY_CODE}) ?-?$")
_CURRENCY_AFTER = re.compile(rf" ?(?:{CURRENCY_SIGN}(?!\d)|(?:{_CURRENCY_CODE}|euros?)\b)")
_DOT_GROUPING_CURRENCY = re.compile(r"€|EUR|euro|R\$|BRL|Rp|₫|₺|kr")
_UNIT_PRICE = re.compile(r" ?€? ?(?:/ ?|per |an? )(?:l|L|lit(?:re|er)|kWh)\b")
_MEASURE = re.compile(r" ?(?:%|°|(?:[kcm]?[mgl]|L)\b)")
_SPACE_GROUPED = re.compile(rf"{NUMBER_START}(?<!\d )[1-9]\d{{0,2}}(?: \d{{3}})++(?!\d| \d)")
_NUMERAL = re.compile(r"\d+(?:[.,]\d+|['\u00a0\u2009\u202f]\d{3}(?!\d))*")
_COMMA_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d+)?")
_DOT_GROUPED = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")

_TERM = (
    rf"[-(√]*(?:(?:(?:[A-Z]{{1,2}})?{CURRENCY_SIGN} ?)?\.?\d++(?:[.,]\d+)*+"
    rf"(?: ?{CURRENCY_SIGN}(?!\d)|%|[a-z]\b)?|(?:(?<![\w'])[a-z]|π)(?![\w']))\)*"
)
_EXPRESSION = re.compile(
    rf"(?<![\w.,(-])(?:^[-+*×/÷=] )?{_TERM}(?: ?(?:\*\*|[-+*×/÷=^≈≠≤≥<>]) ?{_TERM})++"
)
_DIVISION = re.compile(
    rf"(?P<fraction>(?<![^ (+*×=-])[1-9]/\d\d?{NUMBER_END}(?!/|%| ?{CURRENCY_SIGN}))|/"
)


def normalize_numbers(text: str) -> str:
    """Rewrite numbers with comma grouping, a decimal point, and `^` before an exponent."""
    text = _SUPERSCRIPT.sub(lambda match: _POWERS.get(match[0]) or _format_exponent(match[0]), text)
    # Decomposed in place, the digits of `1⅛` and `101₂` would join the number before them.
    text = "".join(f" {c}" if unicodedata.category(c) == "No" else c for c in text)
    text = _SPACE_GROUPED.sub(_join_digit_groups, text)
    text = _NUMERAL.sub(_normalize_separators, text)
    return re.sub(
        rf"(?<![\w.,])(\d(?:\.\d+)?)[eE]\+?(-?\d{{1,3}})\b{NUMBER_END}", r"\1 × 10^\2", text
    )


def spell_ambiguous_operators(text: str) -> str:
    """Spell out `-` and parentheses in calculations, where they are not ranges or pauses."""
    return _EXPRESSION.sub(_spell_expression, text)


def _format_exponent(superscript: str) -> str:
    return "^" + unicodedata.normalize("NFKD", superscript).replace("−", "-")


def _get_currency(match: re.Match[str], end: int) -> str:
    start = max(0, match.start() - 6)
    if before := _CURRENCY_BEFORE.search(match.string, start, match.start()):
        return match.string[max(0, before.start() - 1) : before.end()]
    after = _CURRENCY_AFTER.match(match.string, end)
    return after[0] if after else ""


def _join_digit_groups(match: re.Match[str]) -> str:
    """Join space-separated digits of an amount; `600 111 222` alone may be a phone number."""
    numeral = _NUMERAL.match(match.string, match.end() - 1)
    is_amount = _get_currency(match, numeral.end() if numeral else match.end())
    return match[0].replace(" ", "'") if is_amount or match[0].endswith("000") else match[0]


def _normalize_separators(match: re.Match[str]) -> str:
    numeral, currency = match[0], _get_currency(match, match.end())
    if _COMMA_GROUPED.fullmatch(numeral):
        return _group_thousands(numeral.replace(",", ""))
    if re.fullmatch(r"\d{1,3}(?:[^\d.,]\d{3})+(?:[.,]\d+)?", numeral):
        return _group_thousands(re.sub(r"[^\d.,]", "", numeral).replace(",", "."))
    if _DOT_GROUPED.fullmatch(numeral) and _has_grouping_dots(match, currency):
        return _group_thousands(numeral.replace(".", "").replace(",", "."))
    is_quantity = currency or numeral.startswith("0,") or _MEASURE.match(match.string, match.end())
    if is_quantity and re.fullmatch(r"\d+,\d+", numeral):
        return numeral.replace(",", ".")
    return numeral


def _has_grouping_dots(match: re.Match[str], currency: str) -> bool:
    if "," in match[0]:
        return True
    if (dot_count := match[0].count(".")) > 1:
        return bool(currency) or dot_count != 3 or match[0].endswith("000")  # Not an IP address.
    is_unit_price = _UNIT_PRICE.match(match.string, match.end())
    return bool(_DOT_GROUPING_CURRENCY.search(currency)) and not is_unit_price


def _group_thousands(number: str) -> str:
    integer_part, point, decimals = number.partition(".")
    groups = [integer_part[max(0, end - 3) : end] for end in range(len(integer_part), 0, -3)]
    return ",".join(reversed(groups)) + point + decimals


def _spell_expression(match: re.Match[str]) -> str:
    expression = match[0]
    has_variable = re.search(r"(?<![\d.])[a-z]", expression)
    is_calculation = re.search(r"[+*×÷=^≈≠≤≥√]|^[-/] | / |\) ?[-/]|[-/] ?\(| - .* - ", expression)
    if not (is_calculation or (has_variable and " - " in expression)):
        return expression
    if re.search(r"[-*×/÷^√] ?\(|\) ?[*×/÷^]", expression):
        expression = expression.replace("(", " open parenthesis ")
        expression = expression.replace(")", " close parenthesis ")
    expression = _DIVISION.sub(lambda slash: slash["fraction"] or " divided by ", expression)
    return expression.replace("**", "^").replace("-", " minus ")
