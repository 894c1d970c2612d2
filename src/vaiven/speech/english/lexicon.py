"""ARPAbet pronunciations, from CMUdict, from a word's morphemes or by letter-to-sound rules."""

import gzip
import re
from functools import cache
from importlib.resources import files

# Words that CMUdict lacks, or whose first entry is not the most common in conversation.
_OVERRIDES = {
    "vaiven": "V AY0 V EH1 N",
    "read": "R IY1 D",
    "live": "L IH1 V",
    "use": "Y UW1 Z",
    "close": "K L OW1 Z",
    "lead": "L IY1 D",
    "hello": "HH EH0 L OW1",
    "aren't": "AA1 R N T",
    "weren't": "W ER1 N T",
    "miz": "M IH1 Z",
    "json": "JH EY1 S AH0 N",
    "wifi": "W AY1 F AY2",
}
_UPPERCASE_WORDS = re.compile(
    "ALL|AND|ANY|ARE|BUT|CAN|DO|END|FOR|GIF|IF|IN|IS|NEW|NO|NOT|NOW|OF|OFF|ON|ONE|OR|OUT|PIN|RAM"
    "|SIM|THE|TO|YES|YOU|ZIP"
)
_SUFFIXES = {
    "ing": "IH0 NG",
    "er": "ER0",
    "ly": "L IY0",
    "ness": "N AH0 S",
    "less": "L AH0 S",
    "able": "AH0 B AH0 L",
    "ment": "M AH0 N T",
    "ful": "F AH0 L",
    "ize": "AY2 Z",
    "ise": "AY2 Z",
    "ify": "IH0 F AY2",
    "ish": "IH0 SH",
}
_PREFIXES = {"un": "AH0 N", "re": "R IY0", "pre": "P R IY0", "de": "D IY0", "e": "IY2"}

_SILENT_E = "(?=[^aeiouwxy]e[sd]?$)"
# The first pattern that matches at a position gives its phonemes. Stress is assigned later.
_LETTER_RULES = [
    (re.compile(pattern), phonemes.split())
    for pattern, _, phonemes in (
        rule.strip().rpartition(">")
        for rule in rf"""tion>SH AH N; sion>ZH AH N; ture>CH ER; ous$>AH S; igh>AY; t?ch(?!r)>CH;
        ch>K; sch>S K; sh>SH; th>TH; ph>F; wh>W; ck>K; qu>K W; ^kn>N; ^wr>R; ^ps>S; gh>G; dge?>JH;
        ng(?![eiy])>NG; n(?=k)>NG; zh>ZH; kh>K; ([^aeiou])(?=\1)>; (?<=[^aeiou])le$>AH L;
        ee|ea|ie|ey$>IY; oo|ew|ue$>UW; ai|ay|ei|ey>EY; oa|ow$|oe$>OW; ou|ow>AW; oi|oy>OY; au|aw>AO;
        [eiu]r(?![aeiouyr])|(?<=.)er>ER; ar(?![aeiouyr])>AA R; or>AO R; a{_SILENT_E}>EY;
        e{_SILENT_E}>IY; [iy]{_SILENT_E}>AY; o{_SILENT_E}>OW; u(?=[^aeiou][aeiou]|$)>UW;
        (?<=[aeiou][^aeiou])e(?=s?$)>; (?<=[aeiou][^aeiou]{{2}})e$>; a$>AH;
        o(?=[^aeiou][aeiou]|$)>OW;
        [iy](?=$)|i(?=[aou])|e$>IY; y(?=[aeiou])>Y; a>AE; e>EH; [iy]>IH; o>AA; u>AH; c(?=[eiy])>S;
        [cq]>K; g(?=[ey])>JH; j>JH; ^x>Z; x>K S; h(?![aeiouy])>; h>HH;
        (?<=[bdglmnrv])s$>Z""".split(";")
    )
]


@cache
def _load_dictionary() -> dict[str, str]:
    text = gzip.decompress((files(__package__) / "cmudict.txt.gz").read_bytes()).decode()
    return dict(line.split(" ", 1) for line in text.splitlines()) | _OVERRIDES


def pronounce_word(word: str) -> list[list[str]]:
    """Return the phonemes of an ASCII `word`: one list for each spoken word or letter."""
    lower = word.lower()
    acronym = re.fullmatch(r"([A-Z]{2,})('?s)?", word)
    if acronym and not _is_pronounced_as_word(acronym[1]):
        *first, last = _pronounce_letters(acronym[1])
        return [*first, _inflect_plural(last) if acronym[2] else last]
    if lower in _load_dictionary():
        return [_load_dictionary()[lower].split()]
    parts = re.findall(r"[A-Z]?[a-z']+|[A-Z]+(?![a-z])", word)
    if len(parts) > 1:
        return [phonemes for part in parts for phonemes in pronounce_word(part)]
    letters = lower.replace("'", "")
    if len(letters) == 1 or not re.search("[aeiouy]", letters):
        return _pronounce_letters(letters)
    return [_pronounce_derived(letters, depth=2) or _pronounce_by_rule(letters)]


def _is_pronounced_as_word(acronym: str) -> bool:
    if len(acronym) <= 3:
        return bool(_UPPERCASE_WORDS.fullmatch(acronym))
    return acronym.lower() in _load_dictionary() or not re.search("[^AEIOUY]{3}", acronym)


def _pronounce_letters(letters: str) -> list[list[str]]:
    return [_load_dictionary()[f"{letter}."].split() for letter in letters.lower()]


def _inflect_plural(phonemes: list[str]) -> list[str]:
    if phonemes[-1] in ("S", "Z", "SH", "ZH", "CH", "JH"):
        return [*phonemes, "IH0", "Z"]
    return [*phonemes, "S" if phonemes[-1] in ("P", "T", "K", "F", "TH") else "Z"]


def _inflect_past(phonemes: list[str]) -> list[str]:
    if phonemes[-1] in ("T", "D"):
        return [*phonemes, "IH0", "D"]
    return [*phonemes, "T" if phonemes[-1] in ("P", "K", "F", "S", "SH", "CH") else "D"]


def _pronounce_derived(word: str, depth: int) -> list[str] | None:
    """Pronounce `word` as a dictionary word with affixes, or as a compound of two."""
    if len(word) < 3 or len(word) > 30:
        return None
    if word in _load_dictionary():
        return _load_dictionary()[word].split()
    if depth == 0:
        return None
    for suffix in ("s", "ed", *_SUFFIXES):
        stem = word.removesuffix(suffix)
        for spelling in _guess_stems(stem, suffix) if stem != word else ():
            if phonemes := _pronounce_derived(spelling, depth - 1):
                inflect = {"s": _inflect_plural, "ed": _inflect_past}.get(suffix)
                return inflect(phonemes) if inflect else phonemes + _SUFFIXES[suffix].split()
    for index in sorted(range(3, len(word) - 2), key=lambda index: abs(2 * index - len(word))):
        if (head := _pronounce_derived(word[:index], 0)) and (
            tail := _pronounce_derived(word[index:], 0)
        ):
            return head + [phoneme.replace("1", "2") for phoneme in tail]
    for prefix, prefix_phonemes in _PREFIXES.items():
        if word.startswith(prefix) and (rest := _pronounce_derived(word[len(prefix) :], 0)):
            return prefix_phonemes.split() + rest
    return None


def _guess_stems(stem: str, suffix: str) -> list[str]:
    """Return the possible spellings of `stem` before `suffix` was added."""
    if suffix[0] not in "aei":
        return [stem]
    return [stem + "e", stem, re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem)]


def _pronounce_by_rule(word: str) -> list[str]:
    phonemes: list[str] = []
    position = 0
    while position < len(word):
        for pattern, rule_phonemes in _LETTER_RULES:
            if match := pattern.match(word, position):
                phonemes += rule_phonemes
                position = match.end()
                break
        else:
            phonemes.append(word[position].upper())
            position += 1
    vowel_indexes = [index for index, phoneme in enumerate(phonemes) if phoneme[0] in "AEIOU"]
    # Most unknown words are names or loanwords, which stress the penultimate syllable.
    for index in vowel_indexes:
        if index == vowel_indexes[-2:][0]:
            phonemes[index] += "1"
        elif index == vowel_indexes[0]:
            phonemes[index] += "2"
        else:
            phonemes[index] = (
                "AH0" if phonemes[index] in ("AE", "AA", "EH") else f"{phonemes[index]}0"
            )
    return phonemes
