"""The output of one attempt at a turn.

Each write checks that the attempt is still current. A tool, a workflow or a custom agent may
outlive it, and its later output is dropped.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from vaiven.agents.attempt import AttemptContext
from vaiven.core import turns
from vaiven.core.errors import StaleAttemptError
from vaiven.core.events import Event, NoticeGiven, PartAdded, TextDelta
from vaiven.core.parts import Notice, Part
from vaiven.core.trace import ReplyTrace, RequestTrace
from vaiven.models.base import Media, Prompt, ResponseChunk
from vaiven.output.text_processors import TextProcessor
from vaiven.output.visibility import is_visible
from vaiven.store.bus import TextPublished
from vaiven.store.reply_lifecycle import (
    commit_turn_event,
)
from vaiven.store.store import Store, retry_on_storage_error
from vaiven.store.transaction import ConversationTransaction
from vaiven.tasks import BackgroundTasks


@dataclass(slots=True)
class TurnProgress:
    """State shared by the attempts at one turn, on the server that runs them."""

    turn: int
    requests: list[RequestTrace] = field(default_factory=list)
    """Includes those of superseded attempts, because the provider bills them."""
    buffered_reply: tuple[Prompt, list[ResponseChunk]] | None = None
    """The rest of a withdrawn reply. An attempt with the same prompt sends no new request."""


class ReplyWriter:
    def __init__(
        self,
        context: AttemptContext,
        store: Store,
        background_tasks: BackgroundTasks,
        progress: TurnProgress,
        processors: Sequence[TextProcessor],
    ) -> None:
        self.context, self.store, self.progress = context, store, progress
        self.background_tasks = background_tasks
        """For work that outlives the attempt, such as a running tool."""
        self.turn, self.reply_id = context.turn, context.reply_id
        self.trace = ReplyTrace(progress.requests)
        self.first_text_at: float | None = None
        self.has_parts = False
        self._conversation = context.conversation
        self._processors = processors
        self._feed_functions = [processor.feed for processor in processors]
        self._chunks: list[str] = []
        self._text_length = 0
        self._sent_notices: set[Notice] = set()

    @property
    def text(self) -> str:
        return "".join(self._chunks)

    @property
    def has_text(self) -> bool:
        return bool(self._chunks) or any(processor.held_text for processor in self._processors)

    def write_text(self, text: str) -> None:
        """Stream `text` to the user. Nothing is stored until the reply ends."""
        for feed in self._feed_functions:
            if not (text := feed(text)):
                return
        if not self._text_length:
            self.first_text_at = self.store.clock()
        conversation, delta = self._conversation, TextDelta(self.turn, self.reply_id, text)
        self.store.bus.publish(
            conversation.id, TextPublished(conversation.draft, self._text_length, delta)
        )
        self._chunks.append(text)
        self._text_length += len(text)

    def flush_text(self) -> None:
        """Write each processor's remaining text through the processors that follow it."""
        feed_functions = self._feed_functions
        try:
            for next_index, processor in enumerate(self._processors, 1):
                self._feed_functions = feed_functions[next_index:]
                if text := processor.flush():
                    self.write_text(text)
        finally:
            self._feed_functions = feed_functions

    async def withdraw_draft(self) -> NoReturn:
        """Supersede this attempt with a new one, because its text must not stay visible."""
        event = turns.DraftRetracted(self.turn, self.context.number)
        await commit_turn_event(self.store, self._conversation.id, event)
        raise StaleAttemptError

    async def send_notice(self, notice: Notice) -> None:
        if notice not in self._sent_notices:
            self._sent_notices.add(notice)
            await self.emit_events(
                NoticeGiven(self.turn, notice.code, notice.message, self.reply_id)
            )

    async def send_media(self, media: Media) -> None:
        """Store `media` and add it to the reply."""
        file_storage = self.context.attachments.file_storage
        await self.send_part(await file_storage.store_media(self._conversation.id, media))

    async def send_part(self, part: Part) -> None:
        await self.emit_events(self.build_part_event(part))

    def build_part_event(self, part: Part) -> PartAdded:
        self.has_parts = True
        return PartAdded(self.turn, self.reply_id, part)

    async def emit_events(self, *events: Event) -> None:
        if any(is_visible(event, self.context.settings.output) for event in events):
            await self.run_transaction(lambda transaction: self.log_events(transaction, *events))

    def log_events(self, transaction: ConversationTransaction, *events: Event) -> None:
        """Log the visible `events`, unless this attempt has ended."""
        if transaction.record.draft != self._conversation.draft:
            return
        for event in events:
            if is_visible(event, self.context.settings.output):
                transaction.emit_event(event)
        transaction.retain_files(
            self.turn, (event.part for event in events if isinstance(event, PartAdded))
        )

    async def run_transaction[T](self, edit: Callable[[ConversationTransaction], T]) -> T:
        return await retry_on_storage_error(
            lambda: self.store.run_transaction(self._conversation.id, edit)
        )
