"""`vaiven archives`: the data of removed agents whose names were reused."""

from pathlib import Path

import click

from vaiven.core.records import ARCHIVE_SEPARATOR
from vaiven.core.settings.base import suggest_correction
from vaiven.engine.administration import Administration
from vaiven.surfaces.cli.settings import resolve_agent_name, resolve_settings


def print_archives(config_path: Path | None, data_directory: Path) -> None:
    with Administration(resolve_settings(config_path), data_directory) as administration:
        for archive in administration.list_archives():
            click.echo(archive)


def reattach_archive(config_path: Path | None, data_directory: Path, archive: str) -> None:
    settings = resolve_settings(config_path)
    with Administration(settings, data_directory) as administration:
        if archive not in (archives := administration.list_archives()):
            hint = suggest_correction(archive, archives)
            raise click.ClickException(f'there is no archive "{archive}"; {hint}')
        name = resolve_agent_name(settings, archive.partition(ARCHIVE_SEPARATOR)[0])
        conversation_count, key_count = administration.restore_archive(archive, name)
    click.echo(f"Restored to {name}. Conversations: {conversation_count}. Keys: {key_count}.")
