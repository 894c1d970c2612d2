"""One channel's durable queue of inbound messages, and the conversation of each chat."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from vaiven.core.channels import Destination, InboundMessage
from vaiven.core.parts import FilePart, Message, sanitize_text
from vaiven.engine.delivery.dispatcher import get_poll_interval
from vaiven.engine.delivery.keyed_tasks import KeyedTaskRunner
from vaiven.store import inbox, messages
from vaiven.store.bus import ResyncRequired
from vaiven.store.store import Store
from vaiven.store.transaction import ConversationTransaction

type MessageHandler = Callable[[InboundMessage], Awaitable[None]]


class Inbox:
    def __init__(self, store: Store, channel: str) -> None:
        self.channel = channel
        self._store = store
        self._read, self._write = store.database.read, store.database.write

    async def enqueue_messages(self, inbound_messages: Sequence[InboundMessage]) -> None:
        """Store `inbound_messages` durably. On return, they can be acknowledged to the app."""
        if inbound_messages:
            now = self._store.clock()
            await self._write(inbox.enqueue_messages, self.channel, inbound_messages, now)
            # No conversation has the channel's name.
            self._store.bus.deliver_locally(self.channel, ResyncRequired())

    async def process_messages(self, handle_message: MessageHandler) -> None:
        """Handle each chat's messages in order, forever. A message that raises is retried."""
        task_runner = KeyedTaskRunner(
            partial(self._read, inbox.list_pending_chats, self.channel),
            partial(self._drain_chat, handle_message),
        )

        def handle_bus_event(name: str, _: object) -> None:
            if name == self.channel:
                task_runner.wakeup.set()

        self._store.bus.commit_callbacks.append(handle_bus_event)
        try:
            await task_runner.run(get_poll_interval(self._store))
        finally:
            self._store.bus.commit_callbacks.remove(handle_bus_event)

    async def list_pending_messages(self, chat_id: str) -> list[InboundMessage]:
        return await self._read(inbox.list_pending_messages, self.channel, chat_id)

    async def get_chat_conversation(self, chat_id: str) -> str | None:
        return await self._read(inbox.get_chat_conversation, self.channel, chat_id)

    async def set_chat_conversation(self, chat_id: str, conversation_id: str, address: str) -> None:
        """Route the chat's messages to the conversation, and its messages to `address`."""

        def link_chat(transaction: ConversationTransaction) -> None:
            inbox.set_chat_conversation(
                transaction.connection, self.channel, chat_id, conversation_id
            )
            transaction.set_destination(Destination(self.channel, address))

        await self._store.run_transaction(conversation_id, link_chat)

    async def find_user_message(self, conversation_id: str, message_id: str) -> Message | None:
        return await self._read(
            messages.find_message, conversation_id, "user", sanitize_text(message_id)
        )

    async def find_content(
        self, conversation_id: str, message_id: str
    ) -> tuple[str, FilePart | None]:
        """Return the text and file of the user or agent message with the app's `message_id`."""
        return await self._read(inbox.find_content, conversation_id, sanitize_text(message_id))

    async def _drain_chat(self, handle_message: MessageHandler, chat_id: str) -> None:
        while pending_messages := await self.list_pending_messages(chat_id):
            await handle_message(message := pending_messages[0])
            await self._write(inbox.mark_handled, self.channel, message.id, self._store.clock())
