"""Detects garbled PDF text, which a font with a wrong character map produces."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

_UNMAPPED = re.compile("[\ufffd\ue000-\uf8ff\x01-\x08\x0e-\x1f]")
_ACCENT = re.compile("[\u0300-\u036f]")
_LETTER = re.compile(r"[^\W\d_]")
# Non-Latin letters start at U+0370. They count as vowels, since the test does not apply to them.
_VOWEL = re.compile("[aeiouæøœı\u0370-\U0010ffff]")
_WORD = re.compile(r"[^\W\d_]{4,}")
_ACRONYM = re.compile("[A-Z]{,5}")
_MIN_WORD_COUNT = 8


def is_garbled(page: Any) -> bool:
    text = page.text
    if page.complexity.is_garbled and not is_natural_language(_group_text_by_font(page)):
        return True
    return bool(_UNMAPPED.search(text)) and len(_UNMAPPED.findall(text)) * 5 > len(
        "".join(text.split())
    )


def is_natural_language(font_texts: list[str]) -> bool:
    """Recheck a page that the parser flagged as garbled, given its text in each font.

    The parser requires a fifth of each font's ASCII letters to be vowels, which fails for acronyms
    within non-Latin text and for a font used only for codes.
    """
    page_text = " ".join(font_texts)
    min_letter_count = len(_extract_letters(page_text)) / 10
    main_texts = (text for text in font_texts if len(_extract_letters(text)) >= min_letter_count)
    return (
        _has_vowels(page_text)
        and _is_pronounceable(page_text, tolerance=0.03, skip_acronyms=True)
        and all(_has_vowels(text) or _is_pronounceable(text, tolerance=0) for text in main_texts)
    )


def _group_text_by_font(page: Any) -> list[str]:
    texts = defaultdict(list)
    for item in page.text_items:
        texts[item.font_name].append(item.text)
    return [" ".join(font_texts) for font_texts in texts.values()]


def _has_vowels(text: str) -> bool:
    letters = _extract_letters(text)
    return len(_VOWEL.findall(letters)) * 10 >= 3 * len(letters)


def _is_pronounceable(text: str, tolerance: float, skip_acronyms: bool = False) -> bool:
    """Return whether at most the fraction `tolerance` of the words in `text` lack a vowel."""
    words = set(_WORD.findall(text))
    candidates = (
        _normalize_text(word) for word in words if not (skip_acronyms and _ACRONYM.fullmatch(word))
    )
    vowelless_count = sum(not _VOWEL.search(word) and "y" not in word for word in candidates)
    return len(words) >= _MIN_WORD_COUNT and vowelless_count <= tolerance * len(words)


def _extract_letters(text: str) -> str:
    return "".join(_LETTER.findall(_normalize_text(text)))


def _normalize_text(text: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFD", text.lower()))
