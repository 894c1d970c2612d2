"""Web origins in the settings. They go into CORS and CSP headers, so each is parsed strictly."""

import re
from collections.abc import Iterable

from pydantic_core import Url, ValidationError

_SEPARATOR = re.compile(r"[\s,;|\uff0c\uff1b\u3001]|://.*://")
_LABELS = r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*"
_HOST = re.compile(rf"{_LABELS}\.?|\[[0-9a-f:]+\]")
_WILDCARD_HOST = re.compile(rf"\*\.(?:localhost|[a-z0-9_-]+\.{_LABELS})")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def normalize_origin(entry: str) -> str:
    """Return `entry` as a browser writes it in `Origin`. A leading `*.` label is kept."""
    entry = entry.strip()
    if _SEPARATOR.search(entry):
        raise ValueError(f'"{entry}" has a space or a separator; write one URL per entry')
    example = 'write a scheme and a host, such as "https://shop.example"'
    try:
        url = Url(entry)  # The WHATWG parser that browsers use: lowercase, with Punycode.
    except ValidationError:
        raise ValueError(f'"{entry}" is not a URL; {example}') from None
    host = url.host or ""
    if "*" in host and not _WILDCARD_HOST.fullmatch(host):
        advice = 'write it before a whole domain, such as "https://*.shop.example"'
        raise ValueError(f'"{entry}" has a misplaced wildcard; {advice}')
    is_valid_host = "*" in host or _HOST.fullmatch(host)
    if url.scheme not in _DEFAULT_PORTS or not is_valid_host or url.port == 0 or "@" in entry:
        raise ValueError(f'"{entry}" is not an HTTP origin; {example}')
    port = "" if url.port == _DEFAULT_PORTS[url.scheme] else f":{url.port}"
    return f"{url.scheme}://{host}{port}"


def validate_public_url(url: str) -> str:
    if "*" in normalize_origin(url):
        raise ValueError(f'"{url}" has a wildcard; write one host')
    return url.strip()


def build_origin_pattern(origins: Iterable[str]) -> str:
    """A regex for normalized `origins`. As in CSP, `*.` matches subdomains of any depth only."""
    patterns = (re.escape(origin).replace(r"\*", _LABELS) for origin in sorted(origins))
    return "|".join(patterns)
