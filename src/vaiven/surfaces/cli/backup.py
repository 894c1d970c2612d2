"""`vaiven backup` and `vaiven restore`."""

import asyncio
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import click

from vaiven.store import backup
from vaiven.surfaces.cli.api_keys import format_key
from vaiven.surfaces.cli.settings import resolve_settings


def run_backup(config_path: Path | None, data_directory: Path, backup_directory: Path) -> None:
    storage = resolve_settings(config_path).storage
    missing_files = _run_copy(backup.create_backup(storage, data_directory, backup_directory))
    click.echo(f"Backed up to {backup_directory}.")
    _report_missing_files(missing_files)


def run_restore(config_path: Path | None, data_directory: Path, backup_directory: Path) -> None:
    storage = resolve_settings(config_path).storage
    result = _run_copy(backup.restore_backup(backup_directory, storage, data_directory))
    click.echo(f"Restored from {backup_directory}.")
    if result.active_keys:
        click.echo("These keys were restored. Revoke again any that you revoked after the backup:")
        for key in result.active_keys:
            click.echo(f"  {format_key(key)}")
    click.echo("The backup's console link, if any, works again; `vaiven console` replaces it.")
    _report_missing_files(result.missing_files)


def _run_copy[T](copy: Coroutine[Any, Any, T]) -> T:
    """Run `copy`. Signals raise `KeyboardInterrupt`, so that a partial copy is removed."""
    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and `nohup` sets it to be ignored.
        signal_number = getattr(signal, name, None)
        if signal_number and signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)
    try:
        return asyncio.run(copy)
    except OSError as error:
        raise click.ClickException(str(error)) from error


def _report_missing_files(file_keys: list[str]) -> None:
    if file_keys:
        raise click.ClickException("these files were missing:\n" + "\n".join(file_keys))
