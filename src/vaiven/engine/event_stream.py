"""Streams a conversation's events to one subscriber from any position, in order and exactly once.

Logged events are numbered. Text deltas are not logged, so a position also includes an offset into
the running reply. The bus is the fast path; any gap is filled from the database.
"""

import re
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from vaiven.core.errors import Refused
from vaiven.core.events import (
    Event,
    ReplyCompleted,
    ReplyEnding,
    ReplySnapshot,
    ReplyStarted,
    ReplyStopped,
    TextDelta,
)
from vaiven.core.records import ConversationRecord
from vaiven.engine.services import Services
from vaiven.output.visibility import is_visible
from vaiven.store import conversations
from vaiven.store.bus import AudioPublished, BusItem, TextPublished, TransactionCommitted

type EventBatch = list[tuple[str, Event]]
"""(event id, event) pairs. A subscriber can resume from any of the ids."""

_EVENT_ID = re.compile(r"(\d{1,9})(?:\.(\d{1,9})\.(\d{1,9})(?:\.[\w-]+)?)?", re.ASCII)


@dataclass(slots=True)
class EventSubscriber:
    services: Services
    conversation: ConversationRecord
    append_only: bool = False
    """For a subscriber that cannot replace text: missed text is a delta, not a snapshot."""
    event_number: int = 0
    draft: int = 0
    offset: int = 0
    _muted_reply_id: str | None = None

    def resume_from(self, event_id: str | None) -> EventSubscriber:
        match = _EVENT_ID.fullmatch(event_id or "0")
        if match is None:
            raise Refused("invalid_request", "Last-Event-ID is not an id from this stream.")
        self.event_number, self.draft, self.offset = (int(group or 0) for group in match.groups())
        return self

    async def iter_batches(self) -> AsyncGenerator[EventBatch]:
        """Yield batches until the conversation is deleted or the server shuts down."""
        services, conversation_id = self.services, self.conversation.id
        read = services.store.database.read
        with services.store.bus.subscribe(conversation_id) as subscription:
            is_behind = True
            while not services.closing:
                batch: EventBatch = []
                if not is_behind:
                    is_behind = not all(
                        self._append_item(item, batch) for item in await subscription.take_items()
                    )
                elif (
                    logged_events := await read(
                        conversations.get_event_page, conversation_id, self.event_number
                    )
                ) is None:
                    return
                else:
                    if logged_events:
                        await services.store.database.wait_until_durable()
                    for event in logged_events:
                        self._append_logged_event(event, batch)
                    is_behind = len(logged_events) == conversations.EVENTS_PER_PAGE
                    if not is_behind:
                        self._append_draft(batch)
                if batch:
                    yield batch

    def _append_item(self, item: BusItem, batch: EventBatch) -> bool:
        """Append the events of `item` to `batch`. Return False if there is a gap."""
        if isinstance(item, TextPublished):
            if item.draft == self.draft and item.offset == self.offset:
                self._append_delta(item.delta, batch)
            elif item.draft == self.draft and item.offset > self.offset:
                self._append_draft(batch)
            return True  # Text that precedes its `reply.started` is sent after that event.
        if isinstance(item, AudioPublished):
            delta = item.delta
            if delta.reply != self._muted_reply_id:
                batch.append(
                    (
                        self._format_event_id(delta.reply.partition("-")[2] + f"-{delta.index}"),
                        delta,
                    )
                )
            return True
        if isinstance(item, TransactionCommitted):
            unseen_count = item.last_event - self.event_number
            if unseen_count > len(item.events):
                return False
            for event in item.events[-unseen_count:] if unseen_count > 0 else ():
                self._append_logged_event(event, batch)
            self._append_draft(batch)
            return True
        return False

    def _append_delta(self, delta: TextDelta, batch: EventBatch) -> None:
        self.offset += len(delta.text)
        batch.append((f"{self.event_number}.{self.draft}.{self.offset}", delta))

    def _append_draft(self, batch: EventBatch) -> None:
        draft = self.services.store.bus.drafts.get(self.conversation.id)
        if draft and draft.number == self.draft and draft.length > self.offset:
            self._append_delta(TextDelta(draft.turn, draft.reply, draft.text[self.offset :]), batch)

    def _append_logged_event(self, event: Event, batch: EventBatch) -> None:
        if isinstance(event, ReplyCompleted | ReplyStopped) and len(event.text) != self.offset:
            self._append_missed_text(event, batch)
        self.event_number += 1
        if isinstance(event, ReplyStarted):
            self.draft, self.offset = self.event_number, 0
        elif isinstance(event, ReplyEnding):
            self.draft = self.offset = 0
            if not isinstance(event, ReplyCompleted):
                self._muted_reply_id = event.reply
        agent = self.services.registry.agents.get(self.conversation.agent)
        if agent and is_visible(event, agent.settings.output):
            batch.append((self._format_event_id(), event))

    def _append_missed_text(
        self, final_event: ReplyCompleted | ReplyStopped, batch: EventBatch
    ) -> None:
        turn, reply, text = final_event.turn, final_event.reply, final_event.text
        if not self.append_only:
            self.offset = len(text)
            batch.append((self._format_event_id("whole"), ReplySnapshot(turn, reply, text)))
        elif missed_text := text[self.offset :]:
            self._append_delta(TextDelta(turn, reply, missed_text), batch)

    def _format_event_id(self, suffix: str = "") -> str:
        """Format the event id. `suffix` distinguishes events that do not advance the position."""
        if suffix:
            return f"{self.event_number}.{self.draft}.{self.offset}.{suffix}"
        return (
            f"{self.event_number}.{self.draft}.{self.offset}"
            if self.draft
            else str(self.event_number)
        )
