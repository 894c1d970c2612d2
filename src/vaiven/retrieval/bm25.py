"""BM25 without an index: a text is searched once per question, so scanning it is cheaper."""

import math
import re
import unicodedata
from collections.abc import Iterable

_K1, _B = 1.2, 0.5
_MAX_TERMS = 40
_MIN_SCORE_RATIO = 0.2
"""A passage with less than this share of the best score matched only common words."""

_ACCENTS = re.compile("[\u0300-\u036f\u064b-\u065f]")
# Scripts with no spaces between words, and Korean, whose particles join the word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(f"{_LETTER}+")
_COMPOUND = re.compile(rf"(?<!{_LETTER}){_LETTER}+(?:[-_./:@,]{_LETTER}+)+")
_NUMBERED = re.compile(r"\b[a-z]+ \d+\b")


def rank_passages(passages: Iterable[str], question: str) -> list[int]:
    """Return the indexes of the passages that match `question`, best first."""
    terms = _build_term_patterns(_normalize_text(question))
    texts = list(map(_normalize_text, passages)) if terms else []
    if not texts:
        return []
    average_length = sum(map(len, texts)) / len(texts) or 1
    scores: dict[int, float] = {}
    for substring, pattern in terms.items():
        candidates = [index for index, text in enumerate(texts) if substring in text]
        counts = {
            index: count for index in candidates if (count := len(pattern.findall(texts[index])))
        }
        idf = math.log(1 + (len(texts) - len(counts) + 0.5) / (len(counts) + 0.5))
        for index, count in counts.items():
            length_norm = _K1 * (1 - _B + _B * len(texts[index]) / average_length)
            scores[index] = scores.get(index, 0) + idf * count / (count + length_norm)
    min_score = max(scores.values(), default=0) * _MIN_SCORE_RATIO
    return sorted((i for i in scores if scores[i] >= min_score), key=lambda i: (-scores[i], i))


def _normalize_text(text: str) -> str:
    """Fold case, accents, full-width forms and ligatures."""
    if text.isascii():
        return text.lower()
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", unaccented).casefold()


def _build_term_patterns(question: str) -> dict[str, re.Pattern[str]]:
    """Map a literal substring of each term, used as a fast prefilter, to its pattern."""
    if len(question) > 4000:
        question = f"{question[:2000]} {question[-2000:]}"
    terms: dict[str, str] = {}
    for phrase in (*_COMPOUND.findall(question), *_NUMBERED.findall(question)):
        terms[phrase] = re.escape(phrase) + r"(?!\d)"
    ungrouped = re.sub(r"(?<=\d),(?=\d{3}\b)", "", question)
    for word in _WORD.findall(ungrouped):
        if word.isdigit():
            terms[word] = rf"{word}(?<!\d{word})(?!\d)"
            if 3 < len(word) < 16 and word.isascii() and word[0] != "0":
                grouped = f"{int(word):,}"
                for variant in (grouped, grouped.replace(",", ".")):
                    terms[variant] = rf"(?<!\d){re.escape(variant)}(?!\d)"
        else:
            # Stemming a longer word matches its plural and its tenses.
            stem = word[: max(4, len(word) - 3)] if word.isalpha() else word
            end = "(?![a-rt-z])" if len(word) < 4 else ""
            terms[stem] = rf"{stem}(?<![a-z]{stem}){end}"
            if len(stem) < len(word):
                terms[word] = word
    for run in _UNSPACED_RUN.findall(question):
        pairs = [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        terms.update({pair: pair for pair in pairs})
    # In a long question, ids and long words are the likeliest to be rare.
    ranked_terms = sorted(terms, key=lambda term: (term.isascii() and term.isalpha(), -len(term)))
    return {term: re.compile(terms[term]) for term in ranked_terms[:_MAX_TERMS]}
