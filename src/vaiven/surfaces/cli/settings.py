"""Resolves the settings that a command uses, and implements `vaiven init`."""

from pathlib import Path

import click

from vaiven.core.errors import SettingsError
from vaiven.core.settings.base import suggest_correction
from vaiven.core.settings.root import Settings
from vaiven.settings_file import (
    DEFAULT_SETTINGS_PATH,
    load_settings,
    parse_settings,
    read_starter_settings,
)


def get_settings_source(config_path: Path | None) -> Path | Settings:
    """Return `config_path`, else `vaiven.toml` if it exists, else the starter settings."""
    if config_path is None and not DEFAULT_SETTINGS_PATH.exists():
        return parse_settings(read_starter_settings())
    return config_path or DEFAULT_SETTINGS_PATH


def resolve_settings(config_path: Path | None) -> Settings:
    source = get_settings_source(config_path)
    return source if isinstance(source, Settings) else load_settings(source)


def resolve_agent_name(settings: Settings, name: str | None) -> str:
    """Return `name` after validating it, or the first agent's name if it is None."""
    if name is not None and name not in settings.agents:
        raise SettingsError(
            f'there is no agent "{name}"; {suggest_correction(name, list(settings.agents))}'
        )
    return name or next(iter(settings.agents))


def write_starter_settings(config_path: Path | None) -> None:
    path = config_path or DEFAULT_SETTINGS_PATH
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(read_starter_settings())
    except FileExistsError:
        raise SettingsError(f"{path} already exists, and was left as it is") from None
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    click.echo(f"Wrote {path}. Edit it, then run `vaiven check` and `vaiven serve`.")
