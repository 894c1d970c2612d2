"""Dispatches one channel's outbox.

A message is sent in steps, each recorded once the target confirms it. Delivery is at least once:
a step that a crash left unrecorded is repeated.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from vaiven.agents.trace import sum_token_usage
from vaiven.core.errors import ServiceError
from vaiven.core.events import MessageAccepted, MessagePosted, TurnEnding
from vaiven.core.parts import Message
from vaiven.core.records import ConversationRecord
from vaiven.engine.delivery.keyed_tasks import KeyedTaskRunner, wait_for_wakeup
from vaiven.models.base import Usage
from vaiven.store import calls, conversations, messages, outbox
from vaiven.store.bus import ResyncRequired, TransactionCommitted
from vaiven.store.database import Connection
from vaiven.store.outbox import Delivery
from vaiven.store.store import Store, retry_on_storage_error
from vaiven.tasks import await_shielded, log_failure

logger = logging.getLogger(__name__)

type DeliveryStep = Callable[[], Awaitable[None]]
"""One send. It raises `ServiceError`, with `retry_after` when it was only throttled."""

_SPEECH_TIMEOUT_SECONDS = 120
"""How long a completed reply's speech synthesis may delay later replies."""
FIRST_RETRY_SECONDS = 1.0
_MAX_RETRY_SECONDS = 600
_CANCEL_GRACE_SECONDS = 3
_MAX_FAILURES = 150  # About a day.


@dataclass(frozen=True, slots=True)
class PendingDelivery:
    delivery: Delivery
    reply: Message
    usage: Usage
    tool_names: list[str]
    """The tools that the reply called, or that a custom agent registered."""
    is_complete: bool
    """False while the reply's speech is being synthesized."""


class DeliveryTarget(Protocol):
    presence_interval_seconds: float

    async def build_steps(self, pending_delivery: PendingDelivery) -> Sequence[DeliveryStep]:
        """Return a deterministic list of sends, which may only grow once `is_complete`."""

    async def show_presence(self, address: str) -> None:
        """Show activity. Called every `presence_interval_seconds` until the reply ends."""


def get_backoff_seconds(failure_count: int, max_seconds: float = _MAX_RETRY_SECONDS) -> float:
    return min(FIRST_RETRY_SECONDS * 2.0 ** min(failure_count - 1, 20), max_seconds)


def get_poll_interval(store: Store) -> float:
    """Return seconds between polls. Only another node adds work without a wakeup."""
    return 0.25 if store.database.is_shared else 30


async def _await_with_grace_period(send: Awaitable[None]) -> None:
    """Await `send`, briefly even after cancellation: an interrupted send would be repeated."""
    send_task = asyncio.ensure_future(send)
    try:
        await asyncio.wait([send_task])
    except asyncio.CancelledError:
        with suppress(Exception):
            await asyncio.wait_for(send_task, _CANCEL_GRACE_SECONDS)
        raise
    send_task.result()


class OutboxDispatcher:
    def __init__(self, store: Store, channel: str, target: DeliveryTarget) -> None:
        self._store = store
        self._channel = channel
        self._target = target
        self._change_events: dict[str, asyncio.Event] = {}
        self._task_runner = KeyedTaskRunner(
            lambda: store.database.read(outbox.list_pending_conversations, channel),
            self._drain_conversation,
        )

    async def run(self) -> None:
        self._store.bus.commit_callbacks.append(self._handle_bus_event)
        try:
            await self._task_runner.run(get_poll_interval(self._store))
        finally:
            self._store.bus.commit_callbacks.remove(self._handle_bus_event)

    def _handle_bus_event(
        self, conversation_id: str, item: TransactionCommitted | ResyncRequired
    ) -> None:
        if change_event := self._change_events.get(conversation_id):
            change_event.set()
        elif isinstance(item, TransactionCommitted) and any(
            isinstance(event, MessageAccepted | MessagePosted | TurnEnding) for event in item.events
        ):
            self._task_runner.wakeup.set()

    async def _drain_conversation(self, conversation_id: str) -> None:
        run_query, target = self._store.database.read, self._target
        change_event = self._change_events[conversation_id] = asyncio.Event()
        loop, presence_expires_at = asyncio.get_running_loop(), 0.0
        try:
            while record := await run_query(conversations.find_conversation, conversation_id):
                # Messages go in the history's order, so an unfinished reply holds later ones.
                open_turns = [
                    turn.number
                    for turn in record.state.turns
                    if turn.destination and turn.destination.channel == self._channel
                ]
                before_turn = min(open_turns, default=record.state.opened + 1)
                if pending_delivery := await run_query(
                    self._load_pending_delivery, record, before_turn
                ):
                    presence_expires_at = 0
                    if await self._deliver_reply(pending_delivery):
                        continue
                elif record.state.is_idle:
                    return
                elif (
                    open_turns
                    and record.channel == self._channel
                    and loop.time() >= presence_expires_at
                ):
                    presence_expires_at = loop.time() + target.presence_interval_seconds
                    with suppress(ServiceError, TimeoutError):
                        async with asyncio.timeout(2):
                            await target.show_presence(record.address or "")
                # The wake-up for a reply that another server stores can be lost.
                timeout_seconds = (
                    0 if self._store.database.is_shared else presence_expires_at - loop.time()
                )
                await wait_for_wakeup(change_event, max(timeout_seconds, 1))
        finally:
            del self._change_events[conversation_id]

    def _load_pending_delivery(
        self, connection: Connection, record: ConversationRecord, before_turn: int
    ) -> PendingDelivery | None:
        """`record` was read first, so that speech which ends between the queries is not lost."""
        conversation_id = record.id
        delivery = outbox.get_next_delivery(connection, self._channel, conversation_id, before_turn)
        if not (
            delivery
            and (reply_record := messages.find_reply(connection, conversation_id, delivery.turn))
        ):
            return None
        reply = reply_record.message
        is_within_timeout = self._store.clock() < reply.created_at + _SPEECH_TIMEOUT_SECONDS
        is_synthesizing = is_within_timeout and delivery.turn in dict(record.state.speaking)
        summary = messages.get_reply_summary(connection, conversation_id, reply.id)
        turn_calls = calls.list_calls(connection, conversation_id, reply.turn, reply.turn)
        tool_names = [*summary.tool_names, *(call.tool for call in turn_calls)]
        usage = sum_token_usage(summary.requests)
        return PendingDelivery(delivery, reply, usage, tool_names, is_complete=not is_synthesizing)

    async def _deliver_reply(self, pending_delivery: PendingDelivery) -> bool:
        """Run the remaining steps. Return False if the rest must wait for speech synthesis."""
        delivery = pending_delivery.delivery
        if (delay_seconds := delivery.due_at - self._store.clock()) > 0:
            await asyncio.sleep(delay_seconds)
            await self._write_with_retries(outbox.update_delivery, delivery, {"due_at": 0})
            return True  # The conversation may have been deleted meanwhile.
        await self._store.database.wait_until_durable()
        try:
            for step in (await self._target.build_steps(pending_delivery))[delivery.sent :]:
                await _await_with_grace_period(self._run_step(step, delivery))
        except Exception as error:
            log_failure(
                f"{self._channel} could not deliver a reply of {delivery.conversation}", error
            )
            await self._write_with_retries(
                outbox.update_delivery,
                delivery,
                self._build_failure_update(error, delivery.failures),
            )
            return True
        if pending_delivery.is_complete:
            await self._write_with_retries(outbox.complete_delivery, delivery)
        return pending_delivery.is_complete

    async def _run_step(self, step: DeliveryStep, delivery: Delivery) -> None:
        await step()
        delivery.sent, delivery.failures = delivery.sent + 1, 0
        await self._write_with_retries(
            outbox.update_delivery, delivery, {"sent": delivery.sent, "failures": 0}
        )

    def _build_failure_update(self, error: Exception, failure_count: int) -> dict[str, Any]:
        now = self._store.clock()
        if isinstance(error, ServiceError) and error.retry_after is not None:
            return {"due_at": now + error.retry_after}
        retryable = isinstance(error, ServiceError) and error.retryable
        if retryable or getattr(error, "retry_after", None):
            if failure_count < _MAX_FAILURES:
                return {
                    "failures": failure_count + 1,
                    "due_at": now + get_backoff_seconds(failure_count + 1),
                }
            logger.error("%s: a reply was dropped after %d attempts", self._channel, failure_count)
        return {"error": str(error) if isinstance(error, ServiceError) else type(error).__name__}

    async def _write_with_retries(self, query: Callable[..., None], *arguments: object) -> None:
        await retry_on_storage_error(
            lambda: await_shielded(self._store.database.write(query, *arguments))
        )
