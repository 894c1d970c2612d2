"""Synchronizes a running engine with its settings file, for console and external edits."""

import asyncio
import logging
import os
import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vaiven.core.errors import Refused, SettingsError
from vaiven.core.settings.root import Settings
from vaiven.engine.delivery.supervisor import check_channels
from vaiven.engine.engine import Engine
from vaiven.settings_file import parse_settings, read_settings_text, read_starter_settings
from vaiven.tasks import log_failure

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.0
_DEBOUNCE_SECONDS = 0.2


@dataclass(frozen=True)
class _FileSnapshot:
    content: bytes | None = None
    mtime_ns: int = 0
    """Makes saving identical text retry a failed load, as after adding a missing knowledge file."""


class SettingsReloader:
    def __init__(self, engine: Engine, default_path: Path | None = None) -> None:
        """`default_path` is the file to watch and create if the engine has no settings file."""
        self.path = path.absolute() if (path := engine.settings_path or default_path) else None
        self.load_error: str | None = None
        """Why the file's current content could not be applied."""
        self._engine = engine
        self._snapshot = _FileSnapshot()
        self._lock = asyncio.Lock()

    @property
    def read_only_reason(self) -> str | None:
        """Why the file cannot be saved, or None if it can."""
        if self.path is None:
            return "These settings were given in Python, so there is no file to save them in."
        target = self.path.resolve()
        if all(os.access(path, os.W_OK) for path in (target, target.parent) if path.exists()):
            return None
        return f"The server may not write to {self.path} or its directory, so nothing can be saved."

    async def watch_file(self) -> None:
        while self.path:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            await self.poll_file()

    async def poll_file(self) -> None:
        async with self._lock:
            await self._reload_if_changed()

    async def save_edit(self, edit: Callable[[str, Settings], str]) -> None:
        """Apply `edit` to the file's current text, which preserves concurrent external edits."""
        if cause := self.read_only_reason:
            raise Refused("conflict", cause)
        async with self._lock:
            await self._reload_if_changed()
            if self.load_error:
                raise Refused("conflict", f"Correct the settings file first: {self.load_error}")
            base_snapshot, previous_settings = self._snapshot, self._engine.settings
            content = (
                read_starter_settings().encode()
                if base_snapshot.content is None
                else base_snapshot.content
            )
            try:
                text = await asyncio.to_thread(edit, content.decode("utf-8-sig"), previous_settings)
                await self._apply_settings(parse_settings(text))
            except SettingsError as error:
                raise Refused("invalid_settings", self._format_error(error)) from None
            bom = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
            try:
                self._snapshot = await asyncio.to_thread(
                    self._replace_file, base_snapshot, bom + text.encode()
                )
            except Refused:
                await self._engine.reconfigure(previous_settings)
                raise
            self._engine.settings_path = self._engine.settings_path or self.path
            logger.info("The console saved %s", self.path)

    async def _reload_if_changed(self) -> None:
        if (
            self.path is None
            or (snapshot := await asyncio.to_thread(self._read_snapshot)) == self._snapshot
        ):
            return
        # Wait until the file is stable: a partly written file can be valid TOML.
        while self._snapshot.content is not None:
            await asyncio.sleep(_DEBOUNCE_SECONDS)
            previous_snapshot, snapshot = snapshot, await asyncio.to_thread(self._read_snapshot)
            if snapshot == previous_snapshot:
                break
        self._snapshot, previous_error = snapshot, self.load_error
        try:
            text = await asyncio.to_thread(read_settings_text, self.path)
            if (settings := parse_settings(text)) != self._engine.settings or previous_error:
                await self._apply_settings(settings)
                logger.info("The settings in %s are now running", self.path)
            self.load_error = None
            self._engine.settings_path = self._engine.settings_path or self.path
        except SettingsError as error:
            self.load_error = self._format_error(error)
            logger.error("%s: the last good settings keep running: %s", self.path, self.load_error)
        except Exception as error:
            self.load_error = f"loading it failed with {type(error).__name__}; see the server's log"
            log_failure(f"{self.path}: the last good settings keep running", error)

    async def _apply_settings(self, settings: Settings) -> None:
        check_channels(settings)
        await self._engine.reconfigure(settings)

    def _format_error(self, error: SettingsError) -> str:
        path_prefix = f"{self._engine.settings_path}: "
        return "\n".join(line.removeprefix(path_prefix) for line in str(error).splitlines())

    def _read_snapshot(self) -> _FileSnapshot:
        assert self.path
        with suppress(OSError):
            return _FileSnapshot(self.path.read_bytes(), self.path.stat().st_mtime_ns)
        return _FileSnapshot()

    def _replace_file(self, base_snapshot: _FileSnapshot, content: bytes) -> _FileSnapshot:
        """Replace the file atomically, following symbolic links and preserving permissions."""
        assert self.path
        target = self.path.resolve()
        try:
            with tempfile.TemporaryDirectory(
                dir=target.parent, prefix=".vaiven-"
            ) as temporary_directory:
                staged_path = Path(temporary_directory) / target.name
                with staged_path.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                if base_snapshot.content is not None:
                    _copy_permissions(target, staged_path)
                new_snapshot = _FileSnapshot(content, staged_path.stat().st_mtime_ns)
                if self._read_snapshot().content != base_snapshot.content:
                    raise Refused("conflict", "The file was edited during the save. Save again.")
                staged_path.replace(target)
        except OSError as error:
            raise Refused("conflict", f"{self.path} cannot be replaced: {error.strerror}") from None
        return new_snapshot


def _copy_permissions(source: Path, target: Path) -> None:
    shutil.copymode(source, target)
    with suppress(OSError, AttributeError):
        source_stat = source.stat()
        os.chown(target, source_stat.st_uid, source_stat.st_gid)
