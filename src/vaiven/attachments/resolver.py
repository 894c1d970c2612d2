"""Decides, per file and model, whether the prompt has the file, its extracted text or a note."""

import asyncio
import logging
import re
from collections import Counter
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Literal

from vaiven.attachments.extraction import ExtractionService
from vaiven.attachments.jobs import TextSource
from vaiven.attachments.processor import ConvertedFile, ExtractionConfig, FileProcessor
from vaiven.attachments.storage import FileStorage
from vaiven.core.errors import Refused, ServiceError, StorageUnavailable
from vaiven.core.formats import FORMATS, Format
from vaiven.core.input_policy import supports_format
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.parts import Notice
from vaiven.core.records import ConversationRecord, FileRecord
from vaiven.models.base import Media
from vaiven.readers import get_format, get_supported_formats
from vaiven.speech import SpeechServices

logger = logging.getLogger(__name__)

type FallbackCause = Literal["unsupported", "over_count", "too_large", "over_budget"]

_MAX_MEDIA = 20
_ASR_FAILED = Notice("asr_failed", "The recording could not be transcribed.")
_CLOSING_TAG = re.compile(r"<(?=\s*/\s*attachment)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ExtractedFile:
    """A file's extracted text. If `source` is None, `notices` say why it is unavailable."""

    name: str
    id: str | None = None
    source: TextSource | None = None
    tokens: int = 0
    extent: str = ""
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True, slots=True)
class MediaBudget:
    """The room for one more media file in a prompt. The defaults describe the first file."""

    available_tokens: int
    is_new_file: bool = True
    used_bytes: int = 0
    used_counts: Counter[str] = field(default_factory=Counter)
    """By file type."""


@dataclass(frozen=True)
class AttachmentResolver:
    """Resolves attachments under one agent's `ExtractionConfig`."""

    file_storage: FileStorage
    extraction: ExtractionService
    file_processor: FileProcessor
    speech: SpeechServices
    extraction_config: ExtractionConfig

    async def choose_form(
        self, file: FileRecord, capabilities: ModelCapabilities, as_voice: bool, budget: MediaBudget
    ) -> ConvertedFile | FallbackCause:
        """Return `file` converted for the model, or the reason why it cannot be sent natively."""
        settings, file_format = self.extraction_config.settings, get_format(file.format)
        media_format = _get_media_format(file_format, as_voice)
        is_enabled = (
            settings.voice == "audio_message"
            if as_voice
            else settings.attachments in ("llm", "auto")
        )
        if not (is_enabled and supports_format(capabilities, media_format)):
            return "unsupported"
        max_count = dict(capabilities.media_count_limits).get(media_format.type, _MAX_MEDIA)
        if budget.used_counts[media_format.type] >= max_count:
            return "over_count"
        path = await self.file_storage.get_file_path(file)
        converted = await self.file_processor.convert_file(
            path, media_format, capabilities, self.speech
        )
        if not converted.within_limits:
            return "too_large"
        # Without a text fallback, try a new file anyway: its token count is an estimate.
        is_required = budget.is_new_file and (
            as_voice or not self.can_extract(file_format, as_voice)
        )
        fits = (
            (converted.tokens <= budget.available_tokens or is_required)
            and budget.used_bytes + converted.size <= capabilities.max_request_bytes
            and budget.used_counts.total() < _MAX_MEDIA
        )
        return converted if fits else "over_budget"

    def can_extract(self, file_format: Format, as_voice: bool) -> bool:
        is_allowed = as_voice or self.extraction_config.settings.attachments != "llm"
        return is_allowed and file_format in get_supported_formats()

    async def load_media(self, file: FileRecord, converted: ConvertedFile) -> list[Media]:
        if converted.parts:
            return [Media(data, file_format, file.name) for data, file_format in converted.parts]
        data = await asyncio.to_thread(Path.read_bytes, await self.file_storage.get_file_path(file))
        return [Media(data, converted.format, file.name)]

    async def extract_text(
        self, conversation: ConversationRecord, file: FileRecord, as_voice: bool = False
    ) -> ExtractedFile:
        try:
            extraction = await self.extraction.get_extraction(
                conversation, file, self.extraction_config, as_voice
            )
            if extraction.error is None:
                text = await self.file_storage.get_text_path(file, extraction)
                notices = extraction.notices
                if not as_voice:
                    notices = tuple(
                        Notice(n.code, prefix_file_name(file.name, n.message)) for n in notices
                    )
                return ExtractedFile(
                    file.name, file.id, text, extraction.tokens, extraction.extent, notices
                )
            cause = extraction.error
        except StorageUnavailable:
            raise
        except (Refused, ServiceError) as error:
            logger.warning(
                "Could not read file %s: %s", file.id, getattr(error, "detail", error.code)
            )
            is_asr_outage = as_voice and isinstance(error, ServiceError)
            cause = _ASR_FAILED if is_asr_outage else Notice(error.code, error.message)
        # The user never chose a recording's name, so its notices omit it.
        if as_voice:
            return ExtractedFile(file.name, file.id, notices=(cause,))
        return build_unavailable_file(file, cause)


def prefix_file_name(name: str, cause: str) -> str:
    return cause if name in cause else f"{name}: {cause}"


def build_unavailable_file(file: FileRecord, cause: Notice) -> ExtractedFile:
    notice = Notice(cause.code, prefix_file_name(file.name, cause.message))
    return ExtractedFile(file.name, file.id, notices=(notice,))


def format_attachment(file: ExtractedFile, text: str, is_shortened: bool = False) -> str:
    """Wrap `text` in a tag that it cannot close, so that a file cannot impersonate the user."""
    notes = [notice.message for notice in file.notices]
    if is_shortened:
        notes.append(
            "Shortened to fit: only passages that match the question and a sample of the whole "
            "are shown. Say so if the answer may be in the rest."
        )
    elif file.source is None:
        notes.append("You have not been given this file's content.")
    fields = {"name": file.name, "id": file.id, "size": file.extent, "note": " ".join(notes)}
    attributes = "".join(f' {key}="{escape(value)}"' for key, value in fields.items() if value)
    return f"<attachment{attributes}>\n{_CLOSING_TAG.sub('&lt;', text)}\n</attachment>"


def _get_media_format(file_format: Format, as_voice: bool) -> Format:
    """A recording is sent as audio, even if it comes in a video container."""
    return FORMATS["weba"] if as_voice and file_format.type != "audio" else file_format
