"""A model's input formats and limits."""

from dataclasses import dataclass

DEFAULT_CONTEXT_TOKENS = 4096
"""The fallback context size. It is small because a compatible server may truncate silently."""


@dataclass(frozen=True, slots=True)
class ModelCapabilities:
    formats: frozenset[str] = frozenset()
    """Names in `FORMATS` that the model accepts natively. Empty means text only."""
    context_tokens: int = DEFAULT_CONTEXT_TOKENS
    calls_tools: bool = False
    """Whether it is known to call tools. An agent's own tools are offered regardless."""
    max_image_bytes: int = 20_000_000
    max_image_side: int = 2048
    max_pdf_pages: int = 100
    max_request_bytes: int = 30_000_000
    """The total size of one request's files, before base64 encoding."""
    media_count_limits: tuple[tuple[str, int], ...] = ()
    """The maximum file count per request, by file type, if the server has reported it."""
    formats_unknown: bool = False
    """The server has not answered and `accepts` is not set, so `formats` is only a default."""
    context_unknown: bool = False
    """The same, for `context_tokens`."""
