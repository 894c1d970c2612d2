"""The base class and shared field types of the tables in `vaiven.toml`."""

from difflib import get_close_matches
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError


def suggest_correction(invalid_name: str, choices: list[str]) -> str:
    """Suggest the closest of `choices` to `invalid_name`, or else list them all."""
    if close_matches := get_close_matches(invalid_name.lower(), choices, n=1):
        return f'did you mean "{close_matches[0]}"?'
    return f"write one of: {', '.join(choices)}" if choices else "none is defined"


class SettingsTable(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: Any) -> Any:
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value if isinstance(value, dict) else ():
            if key not in known_keys:
                context = {"key": key, "hint": suggest_correction(str(key), known_keys)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return value


def _validate_name(name: str) -> str:
    alphanumeric_part = name.replace("_", "").replace("-", "")
    if not (alphanumeric_part.isascii() and alphanumeric_part.isalnum() and len(name) <= 64):
        raise ValueError("write a name of up to 64 letters, digits, _ and -")
    return name


def _validate_url(url: str) -> str:
    url_parts = urlsplit(url)
    if url_parts.scheme not in ("http", "https") or not url_parts.hostname or url_parts.port == 0:
        raise ValueError("write a full address, with http:// or https:// and a host")
    return url


def _validate_env_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError('write the name of an environment variable, such as "MY_KEY"')
    return name


Name = Annotated[str, AfterValidator(_validate_name)]
Url = Annotated[str, AfterValidator(_validate_url)]
EnvName = Annotated[str, AfterValidator(_validate_env_name)]
