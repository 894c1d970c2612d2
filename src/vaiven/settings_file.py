"""Loads `vaiven.toml`. Each error names the file, the key and the expected value."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from vaiven.core.errors import SettingsError
from vaiven.core.settings.base import suggest_correction
from vaiven.core.settings.root import Settings

DEFAULT_SETTINGS_PATH = Path("vaiven.toml")
DEFAULT_DATA_DIRECTORY = Path("vaiven-data")

_ERROR_HINTS = {
    "missing": "is missing; add it",
    "too_short": "needs at least one entry",
    "tuple_type": 'write a list, such as ["a", "b"]',
    "string_type": "write text in quotes",
    "bool_type": "write true or false",
    "bool_parsing": "write true or false",
    "int_type": "write a whole number",
    "int_parsing": "write a whole number",
    "int_from_float": "write a whole number",
    "float_type": "write a number",
    "float_parsing": "write a number, with a point for decimals",
    "model_type": "write a table, with its keys under a [heading]",
    "dict_type": "write a table, with its keys under a [heading]",
}


def read_starter_settings() -> str:
    """Return the settings that `vaiven init` writes, which also apply when there is no file."""
    return files("vaiven").joinpath("starter.toml").read_text(encoding="utf-8")


@contextmanager
def prefix_errors_with_path(path: Path | None) -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        if path is None:
            raise
        lines = (f"{path}: {line}" for line in str(error).splitlines())
        raise SettingsError("\n".join(lines)) from None


def load_settings(path: str | Path) -> Settings:
    with prefix_errors_with_path(Path(path)):
        return parse_settings(read_settings_text(Path(path)))


def read_settings_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise SettingsError("there is no such file; `vaiven init` writes one") from None
    except OSError as error:
        raise SettingsError(error.strerror) from None
    except UnicodeDecodeError:
        raise SettingsError("TOML must be UTF-8; save the file with that encoding") from None


def parse_settings(text: str) -> Settings:
    try:
        return validate_settings(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"this is not valid TOML: {error}") from None


def validate_settings(tables: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        # A list with an invalid item also gets a `too_short` error; report only the item.
        errors = error.errors()
        errors = [item for item in errors if item["type"] != "too_short"] or errors
        raise SettingsError("\n".join(map(_format_error, errors))) from None


def _format_error(error: ErrorDetails) -> str:
    context: dict[str, Any] = error.get("ctx", {})
    key_path = [str(part) for part in error["loc"] if part != "[key]" and not isinstance(part, int)]
    key = ".".join([*key_path, context["key"]] if "key" in context else key_path)
    if error["type"] == "literal_error":
        choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        value = str(error["input"])
        return f'{key}: "{value}" is not allowed; {suggest_correction(value, choices)}'
    hint = error["msg"].removeprefix("Value error, ").replace("Input should be", "write a value")
    return f"{key}: {_ERROR_HINTS.get(error['type'], hint)}"
