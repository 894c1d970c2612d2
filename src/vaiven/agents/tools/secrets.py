"""Secret handling for HTTP and MCP tools: authentication headers and response redaction."""

import json
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, urlsplit

from vaiven.core.errors import SettingsError
from vaiven.core.settings.tools import ToolSettings
from vaiven.environment import read_secret

_MIN_SECRET_LENGTH = 8


def build_auth_headers(settings: ToolSettings) -> dict[str, str]:
    headers = {
        name: _read_header_value(variable) for name, variable in settings.headers_env.items()
    }
    if settings.api_key_env:
        headers["Authorization"] = f"Bearer {_read_header_value(settings.api_key_env)}"
    return headers


class SecretRedactor:
    """Redacts secrets that a server echoes, typically in error responses."""

    def __init__(self, values: Iterable[str], url: str | None = None) -> None:
        url_parts = urlsplit(url or "")
        secret_values = [*values, url_parts.password or ""]
        secret_values += [value.rpartition(" ")[2] for value in secret_values]  # Without "Bearer".
        secret_values += [
            value for key, value in parse_qsl(url_parts.query) if _is_secret_parameter(key)
        ]
        encodings = {
            encoding
            for value in secret_values
            if len(value) >= _MIN_SECRET_LENGTH
            for encoding in (value, quote(value, safe=""), json.dumps(value)[1:-1])
        }
        self._encodings = sorted(encodings, key=len, reverse=True)

    def redact_secrets(self, text: str) -> str:
        for encoding in self._encodings:
            text = text.replace(encoding, "[secret]")
        return text


def _is_secret_parameter(key: str) -> bool:
    return any(word in key.lower() for word in ("key", "token", "secret", "sig", "pass", "auth"))


def _read_header_value(variable: str) -> str:
    if not ((value := read_secret(variable)).isascii() and value.isprintable()):
        raise SettingsError(f"the environment variable {variable} must be one line of ASCII")
    return value
