"""The queue of inbound messages from messaging apps, and each chat's current conversation."""

from collections.abc import Iterable

from msgspec.structs import asdict
from sqlalchemy import (
    Column,
    Connection,
    Double,
    Index,
    Integer,
    Table,
    Text,
    delete,
    select,
    update,
)

from vaiven.core.channels import Destination, InboundMessage, SentMessage
from vaiven.core.parts import FilePart
from vaiven.store import messages, outbox
from vaiven.store.database import upsert
from vaiven.store.tables import Json, build_conversation_column, build_required_column, metadata

DEDUPLICATION_SECONDS = 8 * 86400
"""WhatsApp redelivers for seven days."""


inbox = Table(
    "inbox",
    metadata,
    Column("channel", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    build_required_column("position", Integer),
    build_required_column("received_at", Double),
    # Both are cleared once the message is handled. The id remains, to detect redelivery.
    Column("chat", Text),
    Column("message", Json(InboundMessage)),
    Index("inbox_by_chat", "channel", "chat"),
    Index("inbox_by_time", "received_at"),
)

chats = Table(
    "chats",
    metadata,
    Column("channel", Text, primary_key=True),
    Column("chat", Text, primary_key=True),
    build_conversation_column(primary_key=False),
    Index("chats_by_conversation", "conversation"),
)

sent = Table(
    "sent",
    metadata,
    Column("id", Text, primary_key=True),
    build_conversation_column(primary_key=False),
    build_required_column("turn", Integer),
    Column("file", Text),
    Index("sent_by_conversation", "conversation"),
)


def enqueue_messages(
    connection: Connection, channel: str, inbound_messages: Iterable[InboundMessage], now: float
) -> None:
    query = upsert(connection, inbox).on_conflict_do_nothing()
    for position, message in enumerate(inbound_messages):
        row = {"id": message.id, "chat": message.chat, "message": message, "position": position}
        connection.execute(query, row | {"channel": channel, "received_at": now})


def list_pending_chats(connection: Connection, channel: str) -> list[str]:
    query = select(inbox.c.chat).where(inbox.c.channel == channel, inbox.c.chat > "")
    return list(connection.scalars(query.distinct()))


def list_pending_messages(connection: Connection, channel: str, chat: str) -> list[InboundMessage]:
    """Return the chat's pending messages by the app's timestamps: arrival order may differ."""
    query = select(inbox.c.message).where(inbox.c.channel == channel, inbox.c.chat == chat)
    pending_messages = connection.scalars(
        query.order_by(inbox.c.received_at, inbox.c.position).limit(200)
    )
    return sorted(pending_messages, key=lambda message: (message.sent_at, message.sequence))


def mark_handled(connection: Connection, channel: str, message_id: str, now: float) -> None:
    query = update(inbox).where(inbox.c.channel == channel, inbox.c.id == message_id)
    connection.execute(query.values(chat=None, message=None))
    connection.execute(delete(inbox).where(inbox.c.received_at < now - DEDUPLICATION_SECONDS))


def get_chat_conversation(connection: Connection, channel: str, chat: str) -> str | None:
    query = select(chats.c.conversation).where(chats.c.channel == channel, chats.c.chat == chat)
    conversation_id: str | None = connection.scalar(query)
    return conversation_id


def set_chat_conversation(
    connection: Connection, channel: str, chat: str, conversation_id: str
) -> None:
    values = {"conversation": conversation_id}
    query = upsert(connection, chats).values(channel=channel, chat=chat, **values)
    connection.execute(query.on_conflict_do_update(index_elements=["channel", "chat"], set_=values))


def record_sent_message(connection: Connection, message: SentMessage) -> None:
    """Record `message` under the app's id, the only reference in a quote or a receipt."""
    connection.execute(upsert(connection, sent).values(asdict(message)).on_conflict_do_nothing())


def find_sent_message(connection: Connection, message_id: str) -> SentMessage | None:
    row = connection.execute(select(sent).filter_by(id=message_id)).first()
    return SentMessage(*row) if row else None


def find_content(
    connection: Connection, conversation_id: str, message_id: str
) -> tuple[str, FilePart | None]:
    """Return the text and file of the user or agent message with the app's `message_id`."""
    sent_message = find_sent_message(connection, message_id)
    if sent_message is None or sent_message.conversation != conversation_id:
        message = messages.find_message(connection, conversation_id, "user", message_id)
        return (message.text, next(reversed(message.files), None)) if message else ("", None)
    if (reply := messages.find_reply(connection, conversation_id, sent_message.turn)) is None:
        return "", None
    file = next((part for part in reply.message.files if part.id == sent_message.file), None)
    return reply.message.text, file


def record_delivery_failure(
    connection: Connection, channel: str, message: SentMessage, cause: str
) -> None:
    destination = Destination(channel)
    outbox.enqueue_delivery(
        connection, message.conversation, message.turn, destination, error=cause
    )
