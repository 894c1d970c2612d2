"""Validates an upload against the agent's input policy, stores it, and starts extraction."""

import asyncio
from typing import BinaryIO

from vaiven.agents.agent import Agent
from vaiven.attachments.resolver import prefix_file_name
from vaiven.attachments.storage import build_file_part, sanitize_file_name
from vaiven.core.errors import Refused
from vaiven.core.input_policy import Purpose
from vaiven.core.parts import FilePart, Notice
from vaiven.core.records import ConversationRecord, FileRecord
from vaiven.engine.preprocessing import needs_extraction
from vaiven.engine.services import Services
from vaiven.store import files

# An upload waits until its file opens, so that a corrupt one is rejected with the cause. It never
# waits for extraction. A recording's timeout is short, to preserve message order.
_OPEN_TIMEOUT_SECONDS = {"attachment": 5, "voice": 1}
_LIKELY_VOICE_BYTES = 2**21


async def upload_file(
    services: Services,
    conversation: ConversationRecord,
    source: BinaryIO,
    name: str,
    purpose: Purpose | None,
    reuse: bool,
    read_now: bool,
) -> FilePart:
    agent, name = services.registry.get_agent(conversation.agent), sanitize_file_name(name)
    file_storage, extraction = services.file_storage, services.extraction
    input_policy = await agent.get_input_policy()
    input_policy.check_uploads()
    max_reads = agent.limits.pending_reads
    owner_is_at_limit = extraction.count_pending_extractions(conversation) >= max(9, max_reads // 4)
    if owner_is_at_limit or len(extraction.running_extractions) >= max_reads:
        raise Refused("overloaded", "The server is reading too many files just now.", retry_after=5)
    received = await file_storage.write_scratch_file(source, input_policy.max_upload_bytes)
    try:
        file_format = await agent.file_processor.identify_format(received.path, name)
        resolved_purpose = input_policy.check_file(name, file_format, received.size, purpose)
        read = services.store.database.read
        if reuse and (
            duplicate := await read(
                files.find_sent_duplicate, conversation.id, received.digest, name
            )
        ):
            return build_file_part(duplicate)
        file = await file_storage.store_file(conversation.id, received, name, file_format)
    finally:
        received.path.unlink(missing_ok=True)
    if not read_now:
        return build_file_part(file)
    is_short_audio = file_format.type == "audio" and file.size <= _LIKELY_VOICE_BYTES
    if purpose is None and is_short_audio and agent.settings.input.voice != "off":
        resolved_purpose = "voice"
    try:
        await _start_extraction(services, agent, conversation, file, resolved_purpose)
    except Refused as error:
        await services.discard_upload(file)
        raise Refused(
            error.code, prefix_file_name(name, error.message), error.retry_after
        ) from None
    return build_file_part(file)


async def _start_extraction(
    services: Services,
    agent: Agent,
    conversation: ConversationRecord,
    file: FileRecord,
    purpose: Purpose,
) -> None:
    as_voice = purpose == "voice"
    if not await needs_extraction(services, agent, file, as_voice):
        return
    extraction = services.extraction.start_extraction(
        conversation, file, agent.extraction_config, as_voice
    )
    open_future = asyncio.ensure_future(extraction.progress_started.wait())
    try:
        futures = (open_future, extraction.task)
        await asyncio.wait(
            futures, timeout=_OPEN_TIMEOUT_SECONDS[purpose], return_when="FIRST_COMPLETED"
        )
    finally:
        open_future.cancel()
    task = extraction.task
    if task.done() and not task.cancelled() and not task.exception():
        reject_unreadable_file(file.name, task.result().error)


def reject_unreadable_file(name: str, error: Notice | None) -> None:
    if error:
        raise Refused(error.code, prefix_file_name(name, error.message))
