"""Selects the files that a prompt has as media, and gets the text of the others."""

from collections import Counter
from dataclasses import dataclass, replace

from vaiven.attachments.processor import ConvertedFile
from vaiven.attachments.resolver import (
    AttachmentResolver,
    ExtractedFile,
    FallbackCause,
    MediaBudget,
    build_unavailable_file,
)
from vaiven.core.errors import Refused, StorageUnavailable
from vaiven.core.parts import Notice, is_voice
from vaiven.core.records import ConversationRecord, FileRecord
from vaiven.prompts.base import BuiltPrompt, Content, TargetModel
from vaiven.prompts.budget import count_recent_turn_tokens
from vaiven.prompts.history import History
from vaiven.readers import get_format
from vaiven.retrieval.passages import estimate_tokens

_UNSUPPORTED = Notice("file_not_sent", "The model cannot read this file.")
_OVER_BUDGET = Notice("file_not_sent", "The file does not fit in the model's context.")
_REJECTED = Notice("file_rejected", "The model's provider refused this file.")
_OVER_COUNT_LIMIT = Notice("file_not_sent", "The model takes no more files of this type at once.")
_EXTRACTION_PENDING = Notice("file_not_sent", "The file is still being read.")
_FALLBACK_NOTICES: dict[FallbackCause, Notice] = {
    "unsupported": _UNSUPPORTED,
    "over_count": _OVER_COUNT_LIMIT,
    "too_large": _OVER_BUDGET,
    "over_budget": _OVER_BUDGET,
}


@dataclass
class MediaSelector:
    attachments: AttachmentResolver
    conversation: ConversationRecord
    history: History
    target: TargetModel
    prompt: BuiltPrompt

    async def select_media(self) -> tuple[dict[str, Content], list[ExtractedFile], int]:
        """Return the media by file id, newest first, the other files, and the tokens left."""
        history, target = self.history, self.target
        content_by_file_id: dict[str, Content] = {}
        text_files = []
        tokens, used_bytes, used_counts = target.budget, 0, Counter[str]()
        turns = history.turns if history.files else ()
        voice_file_ids = {part.id for turn in turns for part in turn.files if is_voice(part)}
        pending_file_ids = self._get_pending_file_ids() if self.conversation.state.unread else set()
        for file in history.files.values():
            as_voice = file.id in voice_file_ids
            if file.id in pending_file_ids:
                cause = _EXTRACTION_PENDING
            elif file.id in target.excluded_file_ids or target.name in file.rejected_by:
                cause = _REJECTED
            else:
                file_tokens = tokens - self._get_reserved_tokens(file.id)
                budget = MediaBudget(
                    file_tokens, history.is_new_file(file.id), used_bytes, used_counts
                )
                try:
                    form = await self.attachments.choose_form(
                        file, target.capabilities, as_voice, budget
                    )
                except StorageUnavailable:
                    raise
                except Refused as error:
                    text_files.append(
                        build_unavailable_file(file, Notice(error.code, error.message))
                    )
                    continue
                if isinstance(form, ConvertedFile):
                    media = await self.attachments.load_media(file, form)
                    label = [] if as_voice else [f'[Attached: "{file.name}", id {file.id}]']
                    content_by_file_id[file.id] = [*label, *media]
                    self.prompt.media_file_ids.append(file.id)
                    tokens = max(tokens - form.tokens, target.budget // 4)
                    used_bytes += form.size
                    used_counts["audio" if as_voice else get_format(file.format).type] += len(media)
                    continue
                cause = _FALLBACK_NOTICES[form]
            text_files.append(await self._build_text_fallback(file, cause, as_voice))
        return content_by_file_id, text_files, tokens

    def _get_reserved_tokens(self, file_id: str) -> int:
        """The tokens that sending this file as media must leave for everything else."""
        budget, earlier = self.target.budget, self.history.earlier
        if self.history.is_new_file(file_id):
            return budget // 8
        latest_files = next((t.file_ids for t in reversed(self.history.turns) if t.file_ids), set())
        if file_id not in latest_files:
            return budget // 2
        # The latest files keep their form, and so the cached prefix, while the history is short.
        history_tokens = sum(count_recent_turn_tokens(earlier, self.target.caller, budget // 2))
        needed_tokens = 2 * history_tokens + estimate_tokens(self.history.current.question)
        return min(max(needed_tokens, budget // 8), budget // 2)

    async def _build_text_fallback(
        self, file: FileRecord, cause: Notice, as_voice: bool
    ) -> ExtractedFile:
        file_format = get_format(file.format)
        if cause is not _EXTRACTION_PENDING and self.attachments.can_extract(file_format, as_voice):
            extracted = await self.attachments.extract_text(self.conversation, file, as_voice)
            is_document = file_format.type == "document"
            if cause is _UNSUPPORTED or (cause is _OVER_BUDGET and is_document):
                return extracted
            message = f"{file.name}: {cause.message} The model got only the text read from it."
            notice = Notice(cause.code, message)
            if file.id in self.target.excluded_file_ids and not self.history.is_new_file(file.id):
                self.prompt.notices.append(notice)
            return replace(extracted, notices=(*extracted.notices, notice))
        if file_format.type == "file":
            return ExtractedFile(file.name, file.id, extent=f"{file.size:,} bytes")  # For a tool.
        return build_unavailable_file(file, cause)

    def _get_pending_file_ids(self) -> set[str]:
        """Return the file ids of stopped turns, whose extraction this turn does not await."""
        pending = dict(self.conversation.state.unread)
        user_messages = (message for turn in self.history.earlier for message in turn.user_messages)
        return {
            part.id
            for message in user_messages
            if message.id in pending
            for part in message.files
            if not self.history.is_new_file(part.id)
        }
