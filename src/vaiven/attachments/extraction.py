"""Extracts the text of each stored file once, and tracks the extractions in progress."""

import asyncio
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from vaiven import metrics
from vaiven.attachments.processor import ExtractionConfig, FileProcessor
from vaiven.attachments.storage import FileStorage
from vaiven.core.errors import Refused, ServiceError, StorageUnavailable
from vaiven.core.parts import Notice, sanitize_text
from vaiven.core.records import ConversationRecord, ExtractionSummary, FileRecord
from vaiven.retrieval.passages import estimate_tokens
from vaiven.store import files
from vaiven.store.store import Store, retry_on_storage_error
from vaiven.tasks import BackgroundTasks, await_shielded

NO_SPEECH = Notice("no_speech", "No speech heard in the recording.")
_MAX_OUTAGE_ERRORS = 1000
_RETRY_WAIT_SECONDS = 3
_RETRY_DELAY_SECONDS = 300
_RETRY_SEPARATOR = "-retry-"
"""Precedes, in a provisional extraction's `reader`, the timestamp of its next retry."""


@dataclass
class RunningExtraction:
    """An extraction in progress on this server."""

    owner: str
    progress_started: asyncio.Event = field(default_factory=asyncio.Event)
    fraction: float = 0
    task: asyncio.Task[ExtractionSummary] = field(init=False)

    def report_progress(self, done: int, total: int) -> None:
        self.progress_started.set()
        self.fraction = min(1, done / total) if total else 0


class ExtractionService:
    def __init__(self, store: Store, file_storage: FileStorage, processor: FileProcessor) -> None:
        self._store = store
        self._file_storage = file_storage
        self._processor = processor
        self._tasks = BackgroundTasks()
        self.running_extractions: dict[tuple[str, str, str], RunningExtraction] = {}
        """By conversation, file and reader."""
        self._outage_errors: dict[str, ServiceError] = {}
        """By file key, for the latest extractions that failed because of a service."""

    def start_extraction(
        self,
        conversation: ConversationRecord,
        file: FileRecord,
        config: ExtractionConfig,
        as_voice: bool,
    ) -> RunningExtraction:
        key = (file.conversation, file.id, _get_reader_key(config, as_voice))
        if (extraction := self.running_extractions.get(key)) is None:
            extraction = self.running_extractions[key] = RunningExtraction(_get_owner(conversation))
            extraction.task = self._tasks.start(
                self._extract_and_store(conversation, file, config, as_voice, extraction)
            )
            extraction.task.add_done_callback(lambda _: self.running_extractions.pop(key))
        return extraction

    async def get_extraction(
        self,
        conversation: ConversationRecord,
        file: FileRecord,
        config: ExtractionConfig,
        as_voice: bool = False,
    ) -> ExtractionSummary:
        """Return the summary, with `error` for an unreadable file; outages raise `ServiceError`."""
        stored_reader = file.reading.reader if file.reading else ""
        reader, _, retry_at = stored_reader.partition(_RETRY_SEPARATOR)
        if file.reading is None or reader != _get_reader_key(config, as_voice):
            extraction = self.start_extraction(conversation, file, config, as_voice)
            # A service that hangs must not delay every later turn by its whole timeout.
            if error := self._outage_errors.get(file.key):
                await asyncio.wait([extraction.task], timeout=_RETRY_WAIT_SECONDS)
                if not extraction.task.done():
                    raise error.with_traceback(None)
            file.reading = await await_shielded(extraction.task)
        elif retry_at and self._store.clock() >= int(retry_at):
            self.start_extraction(conversation, file, config, as_voice)  # For a later turn.
        return file.reading

    def clear_outage_error(self, file: FileRecord) -> None:
        """Make the next `get_extraction` of `file` wait for its result without a timeout."""
        self._outage_errors.pop(file.key, None)

    def count_pending_extractions(self, conversation: ConversationRecord) -> int:
        """Count the running extractions of this conversation's owner."""
        return sum(
            extraction.owner == _get_owner(conversation)
            for extraction in self.running_extractions.values()
        )

    def get_progress(self, conversation_id: str, file_id: str) -> float | None:
        for key, extraction in self.running_extractions.items():
            if key[:2] == (conversation_id, file_id):
                return extraction.fraction
        return None

    def cancel_extractions(self, *key_prefix: str) -> None:
        """Cancel the extractions under `key_prefix`: a conversation id and optional file id."""
        for key, extraction in self.running_extractions.items():
            if key[: len(key_prefix)] == key_prefix:
                extraction.task.cancel()

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _extract_and_store(
        self,
        conversation: ConversationRecord,
        file: FileRecord,
        config: ExtractionConfig,
        as_voice: bool,
        extraction: RunningExtraction,
    ) -> ExtractionSummary:
        database, reader = self._store.database, _get_reader_key(config, as_voice)
        duplicate = await database.read(files.find_reusable_extraction, conversation, file, reader)
        if duplicate and (summary := duplicate.reading):
            if duplicate.id == file.id:
                return summary
            text_path = await self._file_storage.get_text_path(duplicate, summary)
            text = await asyncio.to_thread(text_path.read_bytes)
        else:
            started_at = time.monotonic()
            try:
                summary, text = await self._extract_text(file, config, as_voice, extraction)
            except StorageUnavailable:
                raise
            except ServiceError as error:
                self._outage_errors[file.key] = error
                if len(self._outage_errors) > _MAX_OUTAGE_ERRORS:
                    del self._outage_errors[next(iter(self._outage_errors))]
                raise
            except Refused as error:
                notice = Notice(error.code, error.message)
                summary, text = ExtractionSummary(reader, error=notice), b""
            outcome = "failed" if summary.error else "read"
            metrics.EXTRACTION_DURATION.labels(file.format, outcome).observe(
                time.monotonic() - started_at
            )
        if summary.is_provisional:
            # Stored text is immutable, so the complete text needs a different key.
            retry_at = int(self._store.clock()) + _RETRY_DELAY_SECONDS
            summary = replace(summary, reader=f"{reader}{_RETRY_SEPARATOR}{retry_at}")
        await self._file_storage.store_text(file, summary.reader, text)
        updates = {"reading": summary}
        if not await retry_on_storage_error(
            lambda: database.write(files.update_files, file.conversation, [file.id], updates)
        ):
            # The file was deleted during the extraction.
            await self._store.blobs.delete_blobs(file.conversation, file.id)
        return summary

    async def _extract_text(
        self,
        file: FileRecord,
        config: ExtractionConfig,
        as_voice: bool,
        extraction: RunningExtraction,
    ) -> tuple[ExtractionSummary, bytes]:
        path = await self._file_storage.get_file_path(file)
        reader = _get_reader_key(config, as_voice)
        preferred_language = await self._store.database.read(
            files.get_spoken_language, file.conversation
        )
        if as_voice:
            transcript = await self._processor.transcribe_audio(
                path, config, extraction.report_progress, preferred_language
            )
            text = sanitize_text(transcript.text).strip()
            language, notices = (transcript.language, ()) if text else (None, (NO_SPEECH,))
            summary = ExtractionSummary(reader, estimate_tokens(text), "", language, notices)
            return summary, text.encode()
        reading, tokens = await self._processor.extract_text(
            path,
            file.name,
            config,
            extraction.report_progress,
            preferred_language,
            owner=extraction.owner,
        )
        summary = ExtractionSummary(reader, tokens, reading.extent, None, reading.notices)
        return summary, reading.text.encode()


def _get_owner(conversation: ConversationRecord) -> str:
    """An API key's conversations that name no user may each belong to a different one."""
    return conversation.owner or conversation.id


def _get_reader_key(config: ExtractionConfig, as_voice: bool) -> str:
    return f"voice-{config.cache_key}" if as_voice else config.cache_key
