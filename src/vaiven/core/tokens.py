"""Estimates token counts without a tokenizer, which is model-specific or unpublished."""

import math
import string

_SAMPLING_THRESHOLD = 4_000_000
_SAMPLE_BLOCK_LENGTH = 1000


def _build_byte_classes() -> bytes:
    """Map each UTF-8 byte to a class; a character's first byte identifies its script."""
    table = bytearray(b"." * 128 + b"_" * 64 + b"2" * 32 + b"3" * 16 + b"4" * 16)
    byte_classes = {
        "a": string.ascii_lowercase,
        "A": string.ascii_uppercase,
        "0": string.digits,
        " ": " ",
    }
    for byte_class, characters in byte_classes.items():
        for character in characters:
            table[ord(character)] = ord(byte_class)
    table[0xD0:0xD2] = b"cc"
    return bytes(table)


_BYTE_CLASSES = _build_byte_classes()
_TOKEN_WEIGHTS = {
    b"a": 0.33,
    b"A": 0.5,
    b" ": 0.12,
    b"0": 1.0,  # Many tokenizers give each digit a token,
    b" 0": 0.9,  # and the space before a number another.
    b".": 1.0,
    b"aA": 1.0,  # Hashes and base64 break at each change of kind.
    b"0a": 0.9,
    b"0A": 0.6,
    b"c": 0.6,  # Cyrillic
    b"2": 1.2,  # Accented letters, Greek, Hebrew, Arabic
    b"3": 1.6,  # Chinese, Japanese, Korean, Thai, Indic scripts
    b"4": 3.0,  # Emoji
}


def estimate_tokens(text: str) -> int:
    """Estimate conservatively. Past 4 million characters, extrapolate from an even sample."""
    scale = 1.0
    if len(text) > _SAMPLING_THRESHOLD:
        step = len(text) // 500
        sample = "".join(
            text[start : start + _SAMPLE_BLOCK_LENGTH] for start in range(0, len(text), step)
        )
        text, scale = sample, 1.05 * len(text) / len(sample)
    byte_classes = text.encode("utf-8", "replace").translate(_BYTE_CLASSES)
    return math.ceil(
        scale
        * sum(
            byte_classes.count(byte_class) * weight for byte_class, weight in _TOKEN_WEIGHTS.items()
        )
    )
