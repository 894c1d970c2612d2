"""`vaiven console`. It works while a server is running on the same data."""

from pathlib import Path

import click

from vaiven.engine.administration import Administration
from vaiven.surfaces.cli.settings import resolve_settings
from vaiven.surfaces.console.access import build_console_link


def print_console_link(config_path: Path | None, data_directory: Path, url: str | None) -> None:
    settings = resolve_settings(config_path)
    with Administration(settings, data_directory) as administration:
        token = administration.rotate_console_token()
    click.echo(
        build_console_link(url or settings.server.public_url or "http://127.0.0.1:8000", token)
    )
    click.echo("Earlier links to the console no longer work.", err=True)
