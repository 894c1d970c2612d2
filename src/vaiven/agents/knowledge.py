"""An agent's knowledge files, each extracted again when it changes."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vaiven.attachments.processor import ExtractionConfig, FileProcessor
from vaiven.attachments.resolver import ExtractedFile
from vaiven.core.errors import Refused, ServiceError
from vaiven.readers import CONTENT_OMITTED

logger = logging.getLogger(__name__)

_HIDDEN_CELLS = (
    "it has hidden or filtered sheets, rows or columns, which any visitor could ask the model for; "
    "delete them, or show them if they may be known"
)


@dataclass
class KnowledgeFile:
    path: Path
    version: tuple[int, ...] | None = None
    content: ExtractedFile | None = None
    omitted_content: str = ""
    """The kinds of hidden content that were left out. Only the operator is told."""


class Knowledge:
    def __init__(
        self,
        paths: Sequence[Path],
        file_processor: FileProcessor,
        extraction_config: ExtractionConfig,
    ) -> None:
        self.files = [KnowledgeFile(path) for path in paths]
        self._file_processor, self._extraction_config = file_processor, extraction_config
        self._lock = asyncio.Lock()
        self._is_loaded = False

    async def load_files(self) -> list[ExtractedFile]:
        """Return the current text of each file that exists.

        The first call raises `ServiceError` for an unreadable file. Later, such a file keeps its
        previous text, since it may be half written.
        """
        if not self.files:
            return []
        async with self._lock:
            for file in self.files:
                await self._refresh_file(file)
            self._is_loaded = True
            return [file.content for file in self.files if file.content]

    async def _refresh_file(self, file: KnowledgeFile) -> None:
        version = _get_version(file.path)
        if version is None and self._is_loaded:
            if file.version:
                logger.warning("Knowledge file %s is missing, and is left out", file.path)
            file.version = file.content = None
        elif version != file.version or not self._is_loaded:
            try:
                await self._extract_file(file)
            except (Refused, ServiceError, OSError) as error:
                if not self._is_loaded:
                    message = "The agent could not read its own files."
                    detail = f"{file.path}: {error}"
                    raise ServiceError("knowledge_unreadable", message, detail) from error
                logger.error("Knowledge file %s keeps its previous text: %s", file.path, error)
                if isinstance(error, ServiceError):
                    return  # A service failed, not the file: the next turn retries.
            file.version = version

    async def _extract_file(self, file: KnowledgeFile) -> None:
        name = file.path.name
        reading, token_count = await self._file_processor.extract_text(
            file.path, name, self._extraction_config, lambda *_: None, visible_only=True
        )
        messages = {notice.code: notice.message for notice in reading.notices}
        if "hidden_cells" in messages:
            raise Refused("hidden_cells", _HIDDEN_CELLS)
        notices = tuple(notice for notice in reading.notices if notice.code != CONTENT_OMITTED)
        file.content = ExtractedFile(name, None, reading.text, token_count, reading.extent, notices)
        file.omitted_content = messages.get(CONTENT_OMITTED, "")


def _get_version(path: Path) -> tuple[int, ...] | None:
    """A copy that preserves `st_mtime` still changes `st_ctime`."""
    try:
        stat_result = path.stat()
    except OSError:
        return None
    return stat_result.st_mtime_ns, stat_result.st_ctime_ns, stat_result.st_size, stat_result.st_ino
