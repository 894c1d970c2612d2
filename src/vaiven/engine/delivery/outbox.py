"""One channel's outgoing messages: their dispatch, and the app's ids for those already sent."""

from dataclasses import dataclass

from vaiven.core.channels import SentMessage
from vaiven.engine.delivery.dispatcher import DeliveryTarget, OutboxDispatcher
from vaiven.store import inbox
from vaiven.store.store import Store


@dataclass(frozen=True, slots=True)
class Outbox:
    _store: Store
    channel: str

    async def dispatch_messages(self, target: DeliveryTarget) -> None:
        """Send each conversation's messages to `target` in order, forever."""
        await OutboxDispatcher(self._store, self.channel, target).run()

    async def record_sent_message(self, message: SentMessage) -> None:
        await self._store.database.write(inbox.record_sent_message, message)

    async def find_sent_message(self, message_id: str) -> SentMessage | None:
        return await self._store.database.read(inbox.find_sent_message, message_id)

    async def record_failure(self, message: SentMessage, cause: str) -> None:
        """Record that the app accepted `message` and then could not deliver it."""
        await self._store.database.write(
            inbox.record_delivery_failure, self.channel, message, cause
        )
