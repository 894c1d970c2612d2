"""Formatted text as a flat sequence, from which each app's markup is written."""

type Mark = tuple[str, str]
"""A formatting tag and its attribute: a link's URL or a code block's language."""
type Marks = tuple[Mark, ...]
type Span = tuple[str, Marks]
