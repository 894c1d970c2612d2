"""Style inheritance, which every word processor format has."""

from collections.abc import Mapping
from typing import NamedTuple


class Style[K](NamedTuple):
    parent: K | None
    is_hidden: bool | None
    """None inherits the value of `parent`."""


def resolve_hidden[K](styles: Mapping[K, Style[K]], key: K | None) -> bool | None:
    """Return the nearest stated `is_hidden` of a style and its ancestors."""
    for _ in styles:  # Bounds a cycle of parents.
        if key is None or key not in styles:
            break
        key, is_hidden = styles[key]
        if is_hidden is not None:
            return is_hidden
    return None
