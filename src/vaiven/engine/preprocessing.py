"""Preprocesses a message's files and recordings for its agent's models."""

import asyncio

from vaiven.agents.agent import Agent
from vaiven.attachments import jobs
from vaiven.attachments.processor import ConvertedFile
from vaiven.attachments.resolver import MediaBudget
from vaiven.core import turns
from vaiven.core.errors import Refused, StaleAttemptError
from vaiven.core.events import NoticeGiven, Transcribed
from vaiven.core.parts import (
    FilePart,
    Message,
    Notice,
    Part,
    Text,
    is_file,
    is_typed_text,
    is_voice,
)
from vaiven.core.records import ConversationRecord, FileRecord
from vaiven.engine.services import Services
from vaiven.readers import get_format
from vaiven.store import files, messages
from vaiven.store.reply_lifecycle import execute_actions
from vaiven.store.store import retry_on_storage_error
from vaiven.store.transaction import ConversationTransaction
from vaiven.tasks import log_failure


async def needs_extraction(
    services: Services, agent: Agent, file: FileRecord, as_voice: bool
) -> bool:
    """Convert `file` for models that accept it natively; return whether any needs its text."""
    attachments, file_format = services.create_attachment_resolver(agent), get_format(file.format)
    extractable = attachments.can_extract(file_format, as_voice)
    capabilities_by_model = await agent.get_capabilities()
    is_needed = not capabilities_by_model
    for capabilities in capabilities_by_model.values():
        budget = MediaBudget(capabilities.context_tokens // 2)
        form = await attachments.choose_form(file, capabilities, as_voice, budget)
        if form == "too_large" and (as_voice or not extractable):
            error_message = f"{file.name} is larger or longer than the model takes."
            raise Refused("file_too_large", error_message)
        is_needed |= not isinstance(form, ConvertedFile)
    return is_needed and extractable


async def preprocess_message(
    services: Services, conversation: ConversationRecord, message_id: str
) -> None:
    store = services.store
    message = await retry_on_storage_error(
        lambda: store.database.read(messages.find_message, conversation.id, "user", message_id)
    )
    if message is None:
        raise StaleAttemptError
    results = await asyncio.gather(
        *(_preprocess_part(services, conversation, part) for part in message.parts)
    )
    await retry_on_storage_error(
        lambda: store.run_transaction(
            conversation.id, lambda transaction: _store_results(transaction, message, results)
        )
    )


def _store_results(
    transaction: ConversationTransaction,
    message: Message,
    results: list[tuple[Part, tuple[Notice, ...]]],
) -> None:
    actions = transaction.compute_actions(turns.MessagePreprocessed(message.id))
    # The text may have been edited during extraction.
    message = (
        messages.find_message(transaction.connection, transaction.record.id, "user", message.id)
        or message
    )
    file_parts = (part for part, _ in results if not is_typed_text(part))
    parts = (*file_parts, *filter(is_typed_text, message.parts))
    notices = tuple(notice for _, part_notices in results for notice in part_notices)
    for part in parts:
        if isinstance(part, Text) and part.recording:
            transaction.emit_event(Transcribed(message.turn, message.id, part.text))
            transaction.record.title = transaction.record.title or build_title(part.text)
    for notice in notices:
        transaction.emit_event(NoticeGiven(message.turn, notice.code, notice.message, message.id))
    if parts != message.parts or notices:
        # An untranscribed recording stays a file, and each later prompt retries transcription.
        transaction.retain_files(message.turn, filter(is_voice, parts), attached=True)
        conversation_key = (transaction.connection, transaction.record.id)
        messages.update_message(*conversation_key, "user", message.id, parts=parts, notices=notices)
    execute_actions(transaction, actions)


def build_title(text: str) -> str:
    return " ".join(text[:200].split())[:80]


async def _preprocess_part(
    services: Services, conversation: ConversationRecord, part: Part
) -> tuple[Part, tuple[Notice, ...]]:
    """Preprocess `part`. A failure becomes a notice, and the turn continues."""
    if not is_file(part):
        return part, ()
    try:
        return await retry_on_storage_error(lambda: _preprocess_file(services, conversation, part))
    except Exception as error:
        log_failure(f"File {part.id} could not be read", error)
        notice = Notice("read_failed", f"{part.name} could not be read.")
        if isinstance(error, Refused):
            notice = Notice(error.code, error.message)
        return part, (notice,)


async def _preprocess_file(
    services: Services, conversation: ConversationRecord, part: FilePart
) -> tuple[Part, tuple[Notice, ...]]:
    agent, as_voice = services.registry.get_agent(conversation.agent), is_voice(part)
    records = await services.store.database.read(files.find_files, conversation.id, [part.id])
    file = records[part.id]
    if not await needs_extraction(services, agent, file, as_voice):
        return part, ()
    services.extraction.clear_outage_error(file)
    extracted = await services.create_attachment_resolver(agent).extract_text(
        conversation, file, as_voice
    )
    if not as_voice or extracted.source is None:
        return part, extracted.notices
    transcript = await asyncio.to_thread(jobs.load_text, extracted.source)
    return Text(transcript, file.id), extracted.notices
