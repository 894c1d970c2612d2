"""Converts ARPAbet to espeak-ng's British English IPA, on which the voices were trained.

A voice's accent comes from its speaker: American voices expect these symbols too.
"""

import re

from vaiven.speech.english.lexicon import pronounce_word

_IPA = dict(
    pair.split(":")
    for pair in """AA:ɒ AE:a AH:ʌ AO:ɔː AW:aʊ AY:aɪ EH:ɛ ER:ɜː EY:eɪ IH:ɪ IY:iː OW:əʊ OY:ɔɪ UH:ʊ
    UW:uː AH0:ə ER0:ə IY0:ɪ CH:tʃ DH:ð G:ɡ HH:h JH:dʒ NG:ŋ R:ɹ SH:ʃ TH:θ Y:j ZH:ʒ""".split()  # noqa: SIM905
)
_BEFORE_R = {"AA": "ɑː", "EH": "eə", "IH": "iə", "IY": "iə", "UH": "ʊə", "AY": "aɪə", "AW": "aʊə"}
_UNSTRESSED = re.compile(
    "a|an|and|are|as|at|be|but|by|can|for|from|had|has|have|he|her|his|i|if|in|is|it|its|me|my|of"
    "|on|or|our|she|than|that|the|their|them|they|to|was|we|were|will|with|would|you|your"
)
_WEAK_FORMS = {"a": "ɐ", "an": "ɐn", "and": "and", "of": "ɒv", "to": "tə", "was": "wɒz"}
_PREVOCALIC_FORMS = {"the": "ðɪ", "to": "tʊ"}
_DETERMINERS = "a|an|the|of|in|for|no|its|their|your"
# For each heteronym: the preceding words that select its less common pronunciation.
_HETERONYMS = {
    "read": (re.compile(r"ha(ve|s|d)|was|were|been|be|already|\w+'ve"), "ɹˈɛd"),
    "use": (re.compile(_DETERMINERS), "jˈuːs"),
    "live": (re.compile(f"{_DETERMINERS}|is|are|go|goes|now"), "lˈaɪv"),
    "close": (re.compile("a|is|are|very|so|too|how"), "klˈəʊs"),
}
_TOKEN = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*|[,.;:!?()—–]")


def phonemize_text(text: str) -> str:
    """Convert normalized `text` to IPA. Non-Latin scripts are omitted."""
    tokens = _TOKEN.findall(text)
    ipa = ""
    for previous, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token[0].isalpha():
            ipa += " " + _phonemize_word(previous.lower(), token, following.lower())
        elif previous[:1].isalpha():
            ipa += token if token in ",.;:!?" else ","
    return ipa.strip()


def _phonemize_word(previous: str, word: str, following: str) -> str:
    lower = word.lower()
    if lower in _HETERONYMS and _HETERONYMS[lower][0].fullmatch(previous):
        return _HETERONYMS[lower][1]
    ends_phrase = not following[:1].isalpha()
    if lower == "a" and (ends_phrase or (word == "A" and previous.isalpha())):
        return "ˈeɪ"
    vowel_follows = following.startswith(tuple("aeio"))
    ipa = " ".join(_convert_to_ipa(phonemes, vowel_follows) for phonemes in pronounce_word(word))
    if ends_phrase or (word.isupper() and len(word) > 1) or not _UNSTRESSED.fullmatch(lower):
        return ipa
    if vowel_follows and lower in _PREVOCALIC_FORMS:
        return _PREVOCALIC_FORMS[lower]
    return _WEAK_FORMS.get(lower) or ipa.replace("ˈ", "")


def _convert_to_ipa(phonemes: list[str], vowel_follows: bool) -> str:
    # A flag for each phoneme, then for the first phoneme of the next word.
    vowel_flags = [phoneme[-1].isdigit() for phoneme in phonemes] + [vowel_follows, False]
    ipa = ""
    for index, phoneme in enumerate(phonemes):
        name = phoneme.rstrip("012")
        symbol = _IPA.get(phoneme) or _IPA.get(name, name.lower())
        following = phonemes[index + 1 : index + 2]
        if name == "R" and not vowel_flags[index + 1]:
            continue
        if following == ["R"] and (not vowel_flags[index + 2] or index + 2 == len(phonemes)):
            symbol = _BEFORE_R.get(name, symbol)
        elif name == "AO" and following and following[0] in ("NG", "F", "S", "G"):
            symbol = "ɒ"
        elif phoneme == "IY0" and (not following or vowel_flags[index + 1]):
            symbol = "i"
        elif name == "ER" and vowel_flags[index + 1]:
            symbol += "ɹ"
        ipa += {"1": "ˈ", "2": "ˌ"}.get(phoneme[-1], "") + symbol
    return ipa
