"""Sanitizes text from files and models, so that it cannot inject terminal escape sequences."""

_CONTROL_CHARACTERS = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160)])


def strip_control_characters(text: str) -> str:
    return text.translate(_CONTROL_CHARACTERS)
