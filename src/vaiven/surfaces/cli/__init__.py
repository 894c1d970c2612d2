"""The `vaiven` command. Each subcommand imports what it needs, so that `--help` is instant."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from vaiven.core.errors import Refused, ServiceError, SettingsError

_PATH = click.Path(path_type=Path)
config_option = click.option(
    "--config", type=_PATH, metavar="FILE", help="The settings file.  [default: vaiven.toml]"
)
data_option = click.option(
    "--data",
    type=_PATH,
    default="vaiven-data",
    show_default=True,
    metavar="DIR",
    help="The data directory.",
)
agent_option = click.option("--agent", metavar="NAME", help="The agent, if there are several.")


class _ErrorReportingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SettingsError, Refused, ServiceError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_ErrorReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="vaiven")
def main() -> None:
    """Vaivén: the input and output layer of a chat agent."""


@main.command()
@config_option
@data_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to bind.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True
)
def serve(config: Path | None, data: Path, host: str, port: int, log_format: str) -> None:
    """Run the server. With no settings file, a starter agent on local models."""
    from vaiven.surfaces.cli.serve import run_server

    run_server(config, data, host, port, log_format)


@main.command()
@config_option
def init(config: Path | None) -> None:
    """Write a commented settings file."""
    from vaiven.surfaces.cli.settings import write_starter_settings

    write_starter_settings(config)


@main.command()
@config_option
def check(config: Path | None) -> None:
    """Validate the settings, and print what each agent accepts and why."""
    from vaiven.surfaces.cli.check import run_check

    run_check(config)


@main.command()
@config_option
@agent_option
@click.option("--data", type=_PATH, metavar="DIR", help="Store the conversation in this directory.")
@click.argument("files", nargs=-1, type=_PATH)
def chat(
    config: Path | None, agent: str | None, data: Path | None, files: tuple[Path, ...]
) -> None:
    """Talk to an agent in the terminal. FILES go with the first message."""
    from vaiven.surfaces.cli.chat import run_chat

    run_chat(config, agent, data, files)


@main.command()
@config_option
@agent_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each file.")
@click.argument("files", nargs=-1, required=True, type=click.Path())
def read(config: Path | None, agent: str | None, as_json: bool, files: tuple[str, ...]) -> None:
    """Print the text that a model would get from any file, audio included."""
    from vaiven.surfaces.cli.read import run_read

    sys.exit(0 if run_read(config, agent, files, as_json) else 1)


@main.command()
@config_option
@click.option("--service", default="local", show_default=True, help="An entry of [models].")
def voices(config: Path | None, service: str) -> None:
    """List the voices of a speech service."""
    from vaiven.surfaces.cli.voices import print_voices

    print_voices(config, service)


@main.command()
@config_option
@data_option
@click.option("--url", help="Where the server is.  [default: public_url, or http://127.0.0.1:8000]")
def console(config: Path | None, data: Path, url: str | None) -> None:
    """Print a new link to the console, and revoke the earlier one."""
    from vaiven.surfaces.cli.console import print_console_link

    print_console_link(config, data, url)


@main.group()
def keys() -> None:
    """Create, list and revoke API keys."""


def _register_keys_command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    return lambda function: keys.command(name)(config_option(data_option(function)))


@_register_keys_command("create")
@click.argument("agent")
@click.option("--name", default="", help="A label for lists, such as who uses the key.")
def create_key(config: Path | None, data: Path, agent: str, name: str) -> None:
    """Print a new key for AGENT. It is shown only this once."""
    from vaiven.surfaces.cli.api_keys import print_new_key

    print_new_key(config, data, agent, name)


@_register_keys_command("list")
@click.argument("agent", required=False)
def list_keys(config: Path | None, data: Path, agent: str | None) -> None:
    """List the keys' ids and names."""
    from vaiven.surfaces.cli.api_keys import print_keys

    print_keys(config, data, agent)


@_register_keys_command("revoke")
@click.argument("key")
def revoke_key(config: Path | None, data: Path, key: str) -> None:
    """Revoke a KEY, given whole or by its id, and the visitor tokens that it issued."""
    from vaiven.surfaces.cli.api_keys import revoke_api_key

    revoke_api_key(config, data, key)


@main.group("archives")
def archive_commands() -> None:
    """List and restore the data of removed agents whose names were reused."""


@archive_commands.command("list")
@config_option
@data_option
def list_archives(config: Path | None, data: Path) -> None:
    """List the archives, as AGENT@TIME."""
    from vaiven.surfaces.cli.archives import print_archives

    print_archives(config, data)


@archive_commands.command("restore")
@config_option
@data_option
@click.argument("archive")
def restore_archive(config: Path | None, data: Path, archive: str) -> None:
    """Give an ARCHIVE's conversations and keys to the agent that now has its name."""
    from vaiven.surfaces.cli.archives import reattach_archive

    reattach_archive(config, data, archive)


@main.command()
@config_option
@data_option
@click.argument("directory", type=_PATH)
def backup(config: Path | None, data: Path, directory: Path) -> None:
    """Copy all conversations, files and keys to a new DIRECTORY. Servers can keep running."""
    from vaiven.surfaces.cli.backup import run_backup

    run_backup(config, data, directory)


@main.command()
@config_option
@data_option
@click.argument("directory", type=_PATH)
def restore(config: Path | None, data: Path, directory: Path) -> None:
    """Load a backup DIRECTORY into empty storage, of any kind."""
    from vaiven.surfaces.cli.backup import run_restore

    run_restore(config, data, directory)
