"""Publishes text and audio deltas and commit notifications to subscribers.

Delivery is best effort: a subscriber that misses an item resynchronizes from the database. `Bus`
serves one process; `RedisBus` extends it to a cluster.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec import Struct

from vaiven.core.events import AudioDelta, Event, ReplyEnding, TextDelta

_MAX_QUEUED_ITEMS = 256


class TextPublished(Struct, array_like=True, tag=0, gc=False):
    """A text delta at character `offset` of the reply started by event number `draft`."""

    draft: int
    offset: int
    delta: TextDelta


class AudioPublished(Struct, array_like=True, tag=1):
    delta: AudioDelta


class TransactionCommitted(Struct, array_like=True, tag=2):
    """A transaction committed up to `last_event`. `events` may omit earlier events."""

    version: int
    last_event: int
    node: str | None
    events: list[Event]


class ResyncRequired(Struct, array_like=True, tag=3):
    """Items were dropped or the conversation was deleted: reload from the database."""


type BusItem = TextPublished | AudioPublished | TransactionCommitted | ResyncRequired


@dataclass(slots=True)
class Draft:
    """The text generated so far for a running reply."""

    number: int
    turn: int
    reply: str
    chunks: list[str] = field(default_factory=list)
    length: int = 0

    @property
    def text(self) -> str:
        return "".join(self.chunks)


class Subscription:
    __slots__ = ("_items", "_waiter")

    def __init__(self) -> None:
        self._items: list[BusItem] = []
        self._waiter: asyncio.Future[None] | None = None

    def put_item(self, item: BusItem) -> None:
        if len(self._items) >= _MAX_QUEUED_ITEMS:
            self._items = [ResyncRequired()]
        self._items.append(item)
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def take_items(self) -> list[BusItem]:
        """Wait for items and return all that are queued, so that one write can send them."""
        if not self._items:
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        items, self._items = self._items, []
        return items


class Bus:
    def __init__(self) -> None:
        self.drafts: dict[str, Draft] = {}
        self.commit_callbacks: list[
            Callable[[str, TransactionCommitted | ResyncRequired], None]
        ] = []
        """Called on each commit to any conversation."""
        self.subscriber_count = 0
        self._subscriptions: dict[str, set[Subscription]] = {}

    async def run(self) -> None:
        """Exchange items with other servers until cancelled. A no-op for a single process."""

    def publish(self, conversation_id: str, item: BusItem) -> None:
        self.deliver_locally(conversation_id, item)

    def deliver_locally(self, conversation_id: str, item: BusItem) -> None:
        """Deliver `item` to this process only."""
        if isinstance(item, TextPublished):
            if not self._extend_draft(conversation_id, item):
                return
        elif not isinstance(item, AudioPublished):
            self._drop_ended_draft(conversation_id, item)
            for callback in self.commit_callbacks:
                callback(conversation_id, item)
        for subscription in self._subscriptions.get(conversation_id, ()):
            subscription.put_item(item)

    def request_resync(self) -> None:
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.put_item(ResyncRequired())

    @contextmanager
    def subscribe(self, conversation_id: str) -> Iterator[Subscription]:
        subscription = Subscription()
        subscriptions = self._subscriptions.setdefault(conversation_id, set())
        subscriptions.add(subscription)
        self.subscriber_count += 1
        try:
            yield subscription
        finally:
            self.subscriber_count -= 1
            subscriptions.remove(subscription)
            if not subscriptions:
                del self._subscriptions[conversation_id]

    def _extend_draft(self, conversation_id: str, item: TextPublished) -> bool:
        """Append `item` to the draft. Return False if it is stale or follows a gap."""
        draft = self.drafts.get(conversation_id)
        if item.offset == 0 and (draft is None or draft.number < item.draft):
            draft = self.drafts[conversation_id] = Draft(
                item.draft, item.delta.turn, item.delta.reply
            )
        if draft is None or draft.number != item.draft or draft.length != item.offset:
            return False
        draft.chunks.append(item.delta.text)
        draft.length += len(item.delta.text)
        return True

    def _drop_ended_draft(
        self, conversation_id: str, item: TransactionCommitted | ResyncRequired
    ) -> None:
        if (draft := self.drafts.get(conversation_id)) is None:
            return
        if (
            isinstance(item, ResyncRequired)
            or (item.node is None and item.last_event > draft.number)
            or any(
                isinstance(event, ReplyEnding) and event.reply == draft.reply
                for event in item.events
            )
        ):
            del self.drafts[conversation_id]
