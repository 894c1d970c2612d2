"""English text normalization: expands numbers, currency, times, units and symbols to words."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from unicode_rbnf import FormatPurpose, RbnfEngine

from vaiven.speech.english.numerals import (
    NUMBER_END,
    NUMBER_START,
    normalize_numbers,
    spell_ambiguous_operators,
)


def _parse_table(entries: str) -> dict[str, str]:
    return dict(entry.strip().split("=") for entry in entries.split(","))


_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "R$": ("real", "reais", "centavo", "centavos"),
    "MX$": ("Mexican peso", "Mexican pesos", "centavo", "centavos"),
    "CHF": ("Swiss franc", "Swiss francs", "centime", "centimes"),
    "₩": ("won", "won", "jeon", "jeon"),
    "₽": ("ruble", "rubles", "kopek", "kopeks"),
    "₺": ("lira", "lira", "kurus", "kurus"),
    "₪": ("shekel", "shekels", "agora", "agorot"),
    "₱": ("peso", "pesos", "centavo", "centavos"),
    "₴": ("hryvnia", "hryvnias", "kopiyka", "kopiykas"),
    "₦": ("naira", "naira", "kobo", "kobo"),
    "₫": ("dong", "dong", "xu", "xu"),
    "฿": ("baht", "baht", "satang", "satang"),
} | {
    f"{prefix}$": (f"{country} dollar", f"{country} dollars", "cent", "cents")
    for prefix, country in _parse_table(
        """US=US, A=Australian, AU=Australian, C=Canadian, CA=Canadian, NZ=New Zealand,
        HK=Hong Kong, S=Singapore, NT=Taiwan"""
    ).items()
}
_CURRENCY_CODES = _parse_table(
    "USD=$, EUR=€, GBP=£, JPY=¥, INR=₹, Rs=₹, BRL=R$, CAD=C$, AUD=A$, MXN=MX$"
)
_SCALES = _parse_table("k=thousand, K=thousand, m=million, M=million, B=billion, bn=billion")
_UNITS = _parse_table(
    """km/h=kilometer{s} per hour, mph=mile{s} per hour, km=kilometer{s}, cm=centimeter{s},
    mm=millimeter{s}, m=meter{s}, kg=kilogram{s}, mg=milligram{s}, g=gram{s}, ml=milliliter{s},
    mL=milliliter{s}, L=liter{s}, lb=pound{s}, lbs=pound{s}, oz=ounce{s}, ft=feet, mi=mile{s},
    kB=kilobyte{s}, KB=kilobyte{s}, MB=megabyte{s}, GB=gigabyte{s}, TB=terabyte{s}, Hz=hertz,
    MHz=megahertz, GHz=gigahertz, kWh=kilowatt hour{s}, kW=kilowatt{s}, ms=millisecond{s},
    sec=second{s}, min=minute{s}, mins=minute{s}, h=hour{s}, hr=hour{s}, hrs=hour{s},
    tsp=teaspoon{s}, tbsp=tablespoon{s}, °C=degree{s} Celsius, °F=degree{s} Fahrenheit,
    °=degree{s}, ¢=cent{s}"""
)
_ABBREVIATIONS = _parse_table(
    """Mr=mister, Mrs=missus, Ms=miz, Dr=doctor, Prof=professor, Jr=junior, Sr=senior, Mt=mount,
    St=street, Ave=avenue, Blvd=boulevard, Rd=road, Inc=incorporated, Ltd=limited,
    Corp=corporation, Dept=department, Fig=figure, Tel=telephone, vs=versus, etc=et cetera,
    approx=approximately, e.g=for example, E.g=for example, i.e=that is, Jan=January,
    Feb=February, Apr=April, Aug=August, Sep=September, Sept=September, Oct=October,
    Nov=November, Dec=December"""
)
_SYMBOLS = {"=": "equals"} | _parse_table(
    """%=percent, &=and, +=plus, *=times, ×=times, ÷=divided by, @=at, <=less than,
    >=greater than, ≤=at most, ≥=at least, ≠=is not, ≈=about, ±=plus or minus, →=to, §=section,
    ^=to the power of, √=the square root of, π=pi, °=degrees,
    ∞=infinity, ⇒=implies, ∑=the sum of, ∫=the integral of, ∓=minus or plus, ‰=per mille"""
)
_ASCII_EQUIVALENTS = str.maketrans(
    {"’": "'", "−": "-", "ß": "ss", "ø": "o", "æ": "ae", "ł": "l", "œ": "oe"}
)
_MONTHS = "January February March April May June July August September October November December"

_NUMBER = rf"{NUMBER_START}(?:\d{{1,3}}(?:,\d{{3}})+|\d+)(?:\.\d+)?{NUMBER_END}"
_SIGN = "(?:{})".format(
    "|".join(r"(?<![A-Za-z])" * sign[0].isalpha() + re.escape(sign) for sign in _CURRENCIES)
)
_CODE = "|".join(_CURRENCY_CODES)
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_SCALE = rf"(?:{'|'.join(_SCALES)}| thousand| million| billion| trillion| lakh| crore)\b"


def normalize_text(text: str) -> str:
    """Return `text` expanded to only words and punctuation."""
    text = normalize_numbers(text.translate(_ASCII_EQUIVALENTS))
    # NFKD writes "≠" as "=" and a combining stroke.
    text = unicodedata.normalize("NFKD", text.replace("≠", "!=")).replace("⁄", "/")
    text = "".join(character for character in text if not unicodedata.combining(character))
    text = spell_ambiguous_operators(text.replace("!=", "≠"))
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    return re.sub(r" (?=[,.;:!?])", "", " ".join(text.split()))


@cache
def _load_engine() -> RbnfEngine:
    return RbnfEngine.for_language("en")


def _spell_integer(number: str, purpose: FormatPurpose = FormatPurpose.CARDINAL) -> str:
    digits = number.replace(",", "")
    if len(digits) > 15:
        return _spell_digits(digits)
    return str(_load_engine().format_number(int(digits), purpose).text)


def _spell_digits(digits: str) -> str:
    return " ".join(_spell_integer(digit) for digit in digits if digit.isdecimal())


def _spell_number(number: str) -> str:
    integer_part, *fractions = number.split(".")
    is_code = integer_part.startswith("0") or (
        len(integer_part) > 6 and "," not in integer_part and integer_part[-3:] != "000"
    )
    spell_part = (
        _spell_digits if len(fractions) == 1 else _spell_integer
    )  # More than one point: a version.
    words = [
        _spell_digits(integer_part) if is_code else _spell_integer(integer_part),
        *map(spell_part, fractions),
    ]
    return f" {' point '.join(words)} "


def _spell_numeral(match: re.Match[str]) -> str:
    """Commas that do not group thousands separate the numbers of a list."""
    is_one_number = re.fullmatch(_NUMBER, match[0])
    return ",".join(map(_spell_number, [match[0]] if is_one_number else match[0].split(",")))


def _spell_spaced_hyphen(match: re.Match[str]) -> str:
    """Treat the hyphen as a minus sign unless the numbers ascend, as in a range."""
    left, right = (float(match[side].replace(",", "")) for side in ("left", "right"))
    return f"{match['term']} minus " if left >= right else match[0]


def _spell_money(match: re.Match[str]) -> str:
    singular, plural, minor_singular, minor_plural = _CURRENCIES[match["sign"]]
    if scale := match["scale"]:
        return f"{_spell_number(match['amount'])}{_SCALES.get(scale, scale)} {plural} "
    integer_part, _, cents = match["amount"].partition(".")
    if len(cents) > 2:
        return f"{_spell_number(match['amount'])}{plural} "
    cents = cents.ljust(2, "0")
    major = f"{_spell_integer(integer_part)} {singular if integer_part == '1' else plural}"
    minor = f"{_spell_integer(cents)} {minor_singular if cents == '01' else minor_plural}"
    return (
        f" {major if cents == '00' else minor if integer_part == '0' else f'{major} and {minor}'} "
    )


def _spell_time(match: re.Match[str]) -> str:
    hour, minute, meridiem = match["hour"], match["minute"] or "00", match["half"]
    if minute == "00":
        minutes = "" if meridiem else "o'clock" if 0 < int(hour) <= 12 else "hundred"
    else:
        minutes = (
            f"oh {_spell_integer(minute)}" if minute.startswith("0") else _spell_integer(minute)
        )
    return f" {_spell_integer(hour)} {minutes} {f'{meridiem.upper()}M' if meridiem else ''} "


def _spell_date(match: re.Match[str]) -> str:
    return f"{_MONTHS.split()[int(match[2]) - 1]} {int(match[3])}, {match[1]}"


def _spell_fraction(match: re.Match[str]) -> str:
    numerator, denominator = match["top"], match["bottom"]
    if int(numerator) >= int(denominator):
        return match[0]
    ordinal = {"2": "half", "4": "quarter"}.get(denominator) or _spell_integer(
        denominator, FormatPurpose.ORDINAL
    )
    integer_part = f"{match['whole']} and " if match["whole"] else ""
    return f"{integer_part}{numerator} {ordinal}{'' if numerator == '1' else 's'}"


def _spell_decade(match: re.Match[str]) -> str:
    return re.sub("y$", "ie", _spell_integer(match[1], FormatPurpose.YEAR)) + "s"


def _spell_unit(match: re.Match[str]) -> str:
    return f"{match[1]} {_UNITS[match[2]].format(s='' if match[1] == '1' else 's')} "


_AUXILIARY = "is|are|was|were|has|have|had|does|did|could|would|should"
_SUBJECT = r"(?:I|you|he|she|it|we|they|there)\b"

# Order matters: each rule preserves or prepares the input of later rules.
_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # Synthesized "n't" is barely audible, which inverts "you weren't charged". Questions keep it.
    (rf"\bcan't\b(?! {_SUBJECT})", "cannot"),
    (rf"\b({_AUXILIARY})n't\b(?! {_SUBJECT})", r"\1 not"),
    (r"\bSt\.(?= [A-Z])", "saint"),
    (r"(?:\bNo\. ?|#)(?=\d)", "number "),
    (rf"\b({'|'.join(map(re.escape, _ABBREVIATIONS))})\.", lambda m: _ABBREVIATIONS[m[1]]),
    (r"\b(Mrs?|Dr|vs)\b", lambda m: _ABBREVIATIONS[m[1]]),
    (r"\b(?:[A-Z]\.){2,}", lambda m: m[0].replace(".", "")),
    (r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)\b", _spell_date),
    (
        rf"\b({'|'.join(_MONTHS.split())}) ([12]?\d|3[01])\b(?![:.,]\d)",
        lambda m: f"{m[1]} {_spell_integer(m[2], FormatPurpose.ORDINAL)}",
    ),
    (
        rf"(?<![\d)])\+\d[\d ()-]{{7,}}\d{NUMBER_END}|{NUMBER_START}(?<![$€£¥₹])"
        r"(?:(?:\(\d{3}\) ?|\b(?:1-)?\d{3}[-. ])\d{3}[-. ]|\b\d{3}-(?!\d\d00))"
        rf"\d{{4}}\b{NUMBER_END}",
        lambda m: (
            "+" * m[0].startswith("+") + ", ".join(map(_spell_digits, re.findall(r"\d+", m[0])))
        ),
    ),
    (
        rf"(?P<term>(?P<left>{_NUMBER})(?:%| ?{_SIGN})?) - "
        rf"(?=(?:{_SIGN} ?)?(?P<right>{_NUMBER})(?! ?[ap]\.?m\b|:\d))",
        _spell_spaced_hyphen,
    ),
    (rf"^- (?={_SIGN}?\d)", "minus "),
    (rf"{NUMBER_START}(\d\d?)\.([0-5]\d)(?= ?[ap]\.?m\b)", r"\1:\2"),
    (
        rf"(?<![\w-]){NUMBER_START}({_SIGN}?\d+(?:[.,:]\d+)*(?: ?[ap]m|[%kKMB]| ?{_SIGN})?)"
        r"(?: - |- ?| ?– ?|~| ~ )"
        rf"(?={_SIGN}?\d[\d.,:]*+(?!-))",
        r"\1 to ",
    ),
    (rf"(?<![\w)])-(?={_SIGN}?\.?\d)", " minus "),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (rf"~(?={_SIGN}?\d)", " about "),
    (r"\b(\d\d?):(\d\d):(\d\d)\b", r"\1:\2 and \3 seconds"),
    (
        rf"(?i)\b{NUMBER_START}(?P<hour>[01]?\d|2[0-4])(?=:[0-5]\d(?!\.?\d)| ?[ap]\.?m\b)"
        r"(?::(?P<minute>\d\d))?(?: ?(?P<half>[ap])(?:\.m\.|\.?m\b))?",
        _spell_time,
    ),
    (rf"({_SIGN}{_NUMBER})(?: ?(?:{_CODE})\b|{_SIGN}(?!\d))", r"\1"),
    (rf"(?<=\d) ?({_CODE})\b", lambda m: _CURRENCY_CODES[m[1]]),
    (rf"\b({_CODE})\.? ?(?=\d)", lambda m: _CURRENCY_CODES[m[1]]),
    (rf"(?P<sign>{_SIGN})(?P<amount>{_NUMBER})(?P<scale>{_SCALE})?", _spell_money),
    (rf"(?P<amount>{_NUMBER})(?P<scale>{_SCALE})? ?(?P<sign>{_SIGN})", _spell_money),
    (rf"(?P<sign>{_SIGN}) (?P<amount>{_NUMBER})(?P<scale>{_SCALE})?", _spell_money),
    (_SIGN, lambda m: f" {_CURRENCIES[m[0]][1]} "),
    (rf"\b({_NUMBER}) ?({_UNIT})(?![\w'])", _spell_unit),
    (rf"(?<= )/({_UNIT})(?![\w'])", lambda m: f" per {_UNITS[m[1]].format(s='')}"),
    (r" ?/ ?(?=(?:hour|day|night|week|month|year|person|user)\b)", " per "),
    (
        rf"\b(?!\d+\.)({_NUMBER})(?:st|nd|rd|th)\b",
        lambda m: _spell_integer(m[1], FormatPurpose.ORDINAL),
    ),
    (rf"\b{NUMBER_START}(\d0|[12]\d\d0)'?s\b", _spell_decade),
    (
        rf"(?<![/.]){NUMBER_START}(?:(?P<whole>\d+) +)?(?P<top>[1-9])/(?P<bottom>[2-9]|10|16)"
        rf"(?!/){NUMBER_END}",
        _spell_fraction,
    ),
    (rf"{NUMBER_START}24/7{NUMBER_END}", "24 7"),
    (rf"{NUMBER_START}(\d\d?)/(\d\d?)/(\d{{4}}|\d\d){NUMBER_END}", r"\1 slash \2 slash \3"),
    (r"(?<=[\d %])/(?=\d)|(?<=\b[a-z])/(?=\d)", " over "),
    (r"(?<=\d) ?x ?(?=\d)", " by "),
    (r"(?<=\d)\*\*(?=\d)", "^"),
    (
        r"(?<![\d.,])(1[5-9]\d\d|20\d\d)(?![.,]?\d)",
        lambda m: f" {_spell_integer(m[1], FormatPurpose.YEAR)} ",
    ),
    (r"\d+(?:[.,]\d+)*", _spell_numeral),
    (r"(?<=[A-Za-z])\.(?=[a-z]{2})", " dot "),
    (r"(?<=[A-Z])#", " sharp "),
    (r"<=|>=", lambda m: {"<": "≤", ">": "≥"}[m[0][0]]),
    (r"[-=]>", "→"),
    (f"[{re.escape(''.join(_SYMBOLS))}]", lambda m: f" {_SYMBOLS[m[0]]} "),
]
