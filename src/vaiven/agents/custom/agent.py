"""Runs a custom agent, whose side effects Vaivén cannot observe.

Unless it is `restartable`, it runs as a call that pins its turn: no message merges, `stop` does not
cancel it, and a crash fails the turn instead of repeating it.
"""

import asyncio
import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from vaiven.agents.custom.turn import HistoryMessage, Turn
from vaiven.agents.instructions import build_instructions
from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tools.base import Attachment, run_isolated
from vaiven.agents.user_code import load_object
from vaiven.attachments.resolver import ExtractedFile
from vaiven.core import turns
from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.records import generate_id
from vaiven.core.settings.agents import AgentSettings
from vaiven.models.base import AssistantEntry, Entry, Media, UserEntry
from vaiven.prompts.base import TargetModel
from vaiven.prompts.builder import PromptBuilder
from vaiven.retrieval.passages import estimate_tokens
from vaiven.store.reply_lifecycle import (
    apply_turn_event,
)
from vaiven.store.transaction import ConversationTransaction
from vaiven.tasks import await_shielded

_DEFAULT_FORMATS = {
    "image": ("jpeg", "png", "webp", "gif"),
    "audio": ("wav", "mp3"),
    "video": ("mp4", "mov", "webm"),
    "document": ("pdf",),
}


class CustomAgent:
    def __init__(self, settings: AgentSettings, base_directory: Path) -> None:
        self._settings = settings
        self._function = _build_agent_function(
            load_object(settings.function, base_directory), settings
        )
        formats = frozenset(
            name for file_type in settings.accepts for name in _DEFAULT_FORMATS[file_type]
        )
        self.capabilities = ModelCapabilities(formats, settings.context_tokens)
        self._conversation_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def generate_reply(self, writer: ReplyWriter, knowledge: Sequence[ExtractedFile]) -> None:
        pin_call_id = None if self._settings.restartable else generate_id()
        turn = await self._create_turn(writer, knowledge, pin_call_id)
        try:
            if pin_call_id:
                pinned_task = writer.background_tasks.start(
                    self._run_pinned(writer, turn, pin_call_id)
                )
                if failure := await await_shielded(pinned_task):
                    raise failure
            else:
                # A cancelled attempt may still be cleaning up, such as writing a checkpoint.
                async with self._conversation_locks.setdefault(turn.conversation, asyncio.Lock()):
                    await self._run_with_timeout(turn)
        finally:
            turn.ended = True
        if not (writer.has_text or writer.has_parts):
            detail = "its function must return or yield text, or call turn.write or turn.send"
            raise ServiceError("agent_empty", "The agent gave an empty answer.", detail)

    async def _create_turn(
        self, writer: ReplyWriter, knowledge: Sequence[ExtractedFile], pin_call_id: str | None
    ) -> Turn:
        attempt = writer.context
        instructions, context_tokens = build_instructions(attempt), self.capabilities.context_tokens
        budget = max(context_tokens - estimate_tokens(instructions), context_tokens // 2)
        target = TargetModel(attempt.conversation.agent, self.capabilities, budget)
        built_prompt = await PromptBuilder(
            attempt.attachments, attempt.conversation, attempt.history, knowledge, target
        ).build_prompt()
        for notice in built_prompt.notices:
            await writer.send_notice(notice)
        notes = [
            past_turn.status_note for past_turn in attempt.history.earlier if past_turn.status_note
        ]
        entries = (_remove_leading_note(entry, notes) for entry in built_prompt.entries)
        messages = [message for message in map(_to_history_message, entries) if message]
        return Turn(
            writer, "\n\n".join([instructions, *built_prompt.instructions]), messages, pin_call_id
        )

    async def _run_pinned(
        self, writer: ReplyWriter, turn: Turn, pin_call_id: str
    ) -> Exception | None:
        # Both are idempotent, because a try may commit and then lose its acknowledgement.
        def record_start(transaction: ConversationTransaction) -> None:
            if pin_call_id not in transaction.record.state.calls:
                apply_turn_event(
                    transaction,
                    turns.CallStarted(
                        writer.turn, writer.context.number, pin_call_id, pins_turn=True
                    ),
                )

        def record_end(transaction: ConversationTransaction) -> None:
            if pin_call_id in transaction.record.state.calls:
                apply_turn_event(transaction, turns.CallEnded(pin_call_id))

        await writer.run_transaction(record_start)
        failure = None
        try:
            await self._run_with_timeout(turn)
        except Exception as error:
            failure = error
        await writer.run_transaction(record_end)
        return failure

    async def _run_with_timeout(self, turn: Turn) -> None:
        try:
            async with asyncio.timeout(self._settings.timeout_seconds) as timeout:
                await run_isolated(self._relay_output(turn))
        except TimeoutError:
            if not timeout.expired():
                raise
            raise ServiceError("agent_timeout", "The agent took too long to answer.") from None

    async def _relay_output(self, turn: Turn) -> None:
        invocation = self._function(turn)
        if inspect.isasyncgen(invocation):
            async with aclosing(invocation) as chunks:
                async for chunk in chunks:
                    await _send_chunk(turn, chunk)
        else:
            await _send_chunk(turn, await invocation)


async def _send_chunk(turn: Turn, chunk: object) -> None:
    if isinstance(chunk, str):
        turn.write(chunk)
    elif isinstance(chunk, Attachment | Path):
        await turn.send(chunk)
    elif chunk is not None:
        detail = f"its function gave a {type(chunk).__name__}, not text, an Attachment or a Path"
        raise ServiceError("agent_failed", "The agent ran into a problem.", detail)


def _build_agent_function(target: Any, settings: AgentSettings) -> Callable[[Turn], Any]:
    if "pydantic_ai" in sys.modules:
        from vaiven.agents.custom.pydantic_agent import is_pydantic_agent, wrap_pydantic_agent

        if is_pydantic_agent(target):
            return wrap_pydantic_agent(target, settings.labels)
    async_checks = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    implementations = (inspect.unwrap(target), type(target).__call__) if callable(target) else ()
    if not any(
        is_async(implementation)
        for is_async in async_checks
        for implementation in (target, *implementations)
    ):
        raise SettingsError("name an `async def` that takes the turn, or a Pydantic AI agent")
    try:
        inspect.signature(target, annotation_format=Format.FORWARDREF).bind(None)
    except TypeError:
        raise SettingsError("the function must take one argument, the turn") from None
    function: Callable[[Turn], Any] = target
    return function


def _remove_leading_note(entry: Entry, notes: list[str]) -> Entry:
    """Remove a leading status note, because custom code parses `Turn.text` as data."""
    if isinstance(entry, UserEntry) and entry.content[1:] and entry.content[0] in notes:
        return UserEntry(entry.content[1:])
    return entry


def _to_history_message(entry: Entry) -> HistoryMessage | None:
    if isinstance(entry, UserEntry):
        files = [item for item in entry.content if isinstance(item, Media)]
        return HistoryMessage(
            "user",
            "\n\n".join(item for item in entry.content if isinstance(item, str)),
            [Attachment(file.name, file.data, file.format.media_type) for file in files],
        )
    return HistoryMessage("assistant", entry.text) if isinstance(entry, AssistantEntry) else None
