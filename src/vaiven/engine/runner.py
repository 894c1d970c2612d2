"""Reconciles this server's tasks with the turn state in the database.

After each commit to a conversation that it owns, the runner cancels obsolete tasks and starts
missing ones. A notification may therefore be late, duplicated or lost, and a commit may come from
another server.
"""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from vaiven.agents.reply_writer import TurnProgress
from vaiven.core.errors import Refused, StaleAttemptError
from vaiven.core.records import ConversationRecord
from vaiven.core.turns import AttemptFinished, MessagePreprocessed
from vaiven.engine.preprocessing import preprocess_message
from vaiven.engine.reply_task import UNEXPECTED_FAILURE, ReplyTask
from vaiven.engine.services import Services
from vaiven.store import conversations, messages
from vaiven.store.bus import ResyncRequired, TransactionCommitted
from vaiven.store.database import Connection
from vaiven.store.reply_lifecycle import (
    ReplyResult,
    commit_turn_event,
)
from vaiven.store.store import retry_on_storage_error


@dataclass(slots=True)
class _ConversationTasks:
    version: int
    active_reply: tuple[ReplyTask, asyncio.Task[None]] | None = None
    preprocessing_tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    progress: TurnProgress | None = None
    cancelled_task: asyncio.Task[None] | None = None
    """The turn's latest attempt, unless that stored the reply itself."""

    def cancel_reply(self) -> None:
        if self.active_reply and not self.active_reply[0].is_finishing:
            self.cancelled_task = self.active_reply[1]
            self.cancelled_task.cancel()
        self.active_reply = None


class Runner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._tasks_by_conversation: dict[str, _ConversationTasks] = {}
        self.stopped = False
        services.store.on_commit = self.reconcile_tasks
        services.store.bus.commit_callbacks.append(self._handle_bus_item)

    def __len__(self) -> int:
        return len(self._tasks_by_conversation)

    def reconcile_tasks(self, record: ConversationRecord) -> None:
        tasks = self._tasks_by_conversation.get(record.id)
        if self.stopped or (tasks and tasks.version >= record.version):
            return
        if record.node != self._services.store.node:
            self._release_conversation(record.id)
            return
        tasks = tasks or self._tasks_by_conversation.setdefault(
            record.id, _ConversationTasks(record.version)
        )
        tasks.version = record.version

        if tasks.active_reply and tasks.active_reply[0].conversation.draft != record.draft:
            tasks.cancel_reply()
        if tasks.progress and not record.state.is_open(tasks.progress.turn):
            self._end_progress(record.id, tasks)
        if (turn := record.state.running) and not tasks.active_reply:
            tasks.progress, tasks.cancelled_task = tasks.progress or TurnProgress(turn.number), None
            reply_task = ReplyTask(self._services, record, turn, tasks.progress)
            failed_event = AttemptFinished(turn.number, turn.attempt, "failed")
            tasks.active_reply = (
                reply_task,
                self._start_task(record.id, reply_task.run(), failed_event),
            )
        tasks.preprocessing_tasks = {
            message_id: tasks.preprocessing_tasks.get(message_id)
            or self._start_task(
                record.id,
                preprocess_message(self._services, record, message_id),
                MessagePreprocessed(message_id),
            )
            for message_id, _ in record.state.unread
        }

    def _start_task(
        self,
        conversation_id: str,
        coroutine: Coroutine[Any, Any, None],
        fallback_event: AttemptFinished | MessagePreprocessed,
    ) -> asyncio.Task[None]:
        """Start a task. If it crashes, apply `fallback_event`, so that its turn cannot hang."""

        def handle_task_done(task: asyncio.Task[None]) -> None:
            has_crashed = (
                not task.cancelling() if task.cancelled() else task.exception() is not None
            )
            if has_crashed and not self.stopped:
                self._services.tasks.start(
                    self._apply_fallback_event(conversation_id, fallback_event)
                )

        task = self._services.tasks.start(coroutine)
        task.add_done_callback(handle_task_done)
        return task

    async def _apply_fallback_event(
        self, conversation_id: str, fallback_event: AttemptFinished | MessagePreprocessed
    ) -> None:
        store, result = self._services.store, ReplyResult(error=UNEXPECTED_FAILURE)
        try:
            await commit_turn_event(store, conversation_id, fallback_event, result)
        except StaleAttemptError, Refused:
            await self._reload_conversation(conversation_id)

    def _handle_bus_item(
        self, conversation_id: str, item: TransactionCommitted | ResyncRequired
    ) -> None:
        tasks = self._tasks_by_conversation.get(conversation_id)
        if isinstance(item, ResyncRequired):
            is_stale = tasks is not None
        else:
            is_stale = (
                item.version > tasks.version if tasks else item.node == self._services.store.node
            )
        if is_stale and not self.stopped:
            self._services.tasks.start(self._reload_conversation(conversation_id))

    async def _reload_conversation(self, conversation_id: str) -> None:
        read = self._services.store.database.read
        if record := await retry_on_storage_error(
            lambda: read(conversations.find_conversation, conversation_id)
        ):
            self.reconcile_tasks(record)
        else:
            self._release_conversation(conversation_id)
            self._services.extraction.cancel_extractions(conversation_id)

    def _release_conversation(self, conversation_id: str) -> None:
        if tasks := self._tasks_by_conversation.pop(conversation_id, None):
            tasks.cancel_reply()
            self._end_progress(conversation_id, tasks)

    def _end_progress(self, conversation_id: str, tasks: _ConversationTasks) -> None:
        progress, tasks.progress = tasks.progress, None
        if progress and progress.requests and tasks.cancelled_task:
            store_coroutine = self._store_requests(conversation_id, progress, tasks.cancelled_task)
            self._services.tasks.start(store_coroutine)

    async def _store_requests(
        self, conversation_id: str, progress: TurnProgress, cancelled_task: asyncio.Task[None]
    ) -> None:
        """Any server may store a stopped reply, but only this one knows its token usage."""

        def add_requests(connection: Connection) -> None:
            if reply := messages.find_reply(connection, conversation_id, progress.turn):
                trace = messages.get_reply_trace(connection, conversation_id, reply.message.id)
                trace.requests = trace.requests or progress.requests
                messages.update_message(
                    connection, conversation_id, "assistant", reply.message.id, details=trace
                )

        await asyncio.wait([cancelled_task])  # It estimates the usage as it unwinds.
        await retry_on_storage_error(lambda: self._services.store.database.write(add_requests))
