"""`vaiven keys`. These work while a server is running on the same data."""

from datetime import UTC, datetime
from pathlib import Path

import click

from vaiven.core.records import ARCHIVE_SEPARATOR, KeyRecord
from vaiven.engine.administration import Administration
from vaiven.surfaces.cli.settings import resolve_agent_name, resolve_settings


def print_new_key(config_path: Path | None, data_directory: Path, agent: str, name: str) -> None:
    settings = resolve_settings(config_path)
    agent = resolve_agent_name(settings, agent)
    with Administration(settings, data_directory) as administration:
        click.echo(administration.create_key(agent, name))


def print_keys(config_path: Path | None, data_directory: Path, agent: str | None) -> None:
    with Administration(resolve_settings(config_path), data_directory) as administration:
        for key in administration.list_keys(agent):
            click.echo(format_key(key))


def format_key(key: KeyRecord) -> str:
    created_at = datetime.fromtimestamp(key.created_at, UTC).strftime("%Y-%m-%d %H:%M")
    state = "archived" if ARCHIVE_SEPARATOR in key.agent else "active"
    state = "revoked" if key.revoked_at else state
    return f"{key.id}  {key.agent}  {created_at}  {state}  {key.name or ''}".rstrip()


def revoke_api_key(config_path: Path | None, data_directory: Path, key: str) -> None:
    with Administration(resolve_settings(config_path), data_directory) as administration:
        if not (key_id := administration.revoke_key(key)):
            raise click.ClickException("there is no such active key; `vaiven keys list` shows them")
    click.echo(f"Revoked {key_id}.")
