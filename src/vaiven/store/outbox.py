"""The outbox: assistant messages pending delivery to a webhook or a messaging app.

A row is inserted with its message, and deleted once the whole message is sent. A delivery that
failed permanently keeps its row, with `error` set.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import (
    Column,
    Connection,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    Table,
    Text,
    delete,
    select,
    union,
    update,
)

from vaiven.core.channels import Destination
from vaiven.store.database import upsert
from vaiven.store.messages import find_reply
from vaiven.store.tables import build_required_column, conversations, messages, metadata

deliveries = Table(
    "deliveries",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("turn", Integer, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    build_required_column("channel"),
    build_required_column("address"),
    build_required_column("sent", Integer),
    build_required_column("failures", Integer),
    build_required_column("due_at", Double),
    Column("error", Text),
    ForeignKeyConstraint(
        ["conversation", "turn", "position"], list(messages.primary_key), ondelete="CASCADE"
    ),
    Index("deliveries_by_channel", "channel", "error"),
)


class Delivery(Struct):
    conversation: str
    turn: int
    position: int
    channel: str
    address: str
    sent: int = 0
    """The number of chunks that the recipient has acknowledged."""
    failures: int = 0
    due_at: float = 0
    error: str | None = None


def enqueue_delivery(
    connection: Connection,
    conversation_id: str,
    turn: int,
    destination: Destination,
    error: str | None = None,
) -> None:
    """Insert a row for the assistant message of `turn`, or set the `error` of its row."""
    if reply := find_reply(connection, conversation_id, turn):
        channel, address = destination.channel, destination.address
        row = Delivery(conversation_id, turn, reply.position, channel, address, error=error)
        query = upsert(connection, deliveries).values(asdict(row))
        connection.execute(
            query.on_conflict_do_update(
                index_elements=list(deliveries.primary_key), set_={"error": error}
            )
        )


def list_pending_conversations(connection: Connection, channel: str) -> list[str]:
    """Return the ids of the conversations that have a pending delivery, or that may soon."""
    query = union(
        select(deliveries.c.conversation).filter_by(channel=channel, error=None),
        select(conversations.c.id).filter_by(channel=channel).where(conversations.c.node > ""),
    )
    return list(connection.scalars(query))


def get_next_delivery(
    connection: Connection, channel: str, conversation_id: str, before_turn: int
) -> Delivery | None:
    query = select(deliveries).filter_by(conversation=conversation_id, channel=channel, error=None)
    query = query.where(deliveries.c.turn < before_turn).order_by(*deliveries.primary_key)
    row = connection.execute(query.limit(1)).first()
    return Delivery(*row) if row else None


def update_delivery(connection: Connection, delivery: Delivery, values: dict[str, Any]) -> None:
    connection.execute(update(deliveries).filter_by(**_get_key(delivery)).values(values))


def complete_delivery(connection: Connection, delivery: Delivery) -> None:
    connection.execute(delete(deliveries).filter_by(**_get_key(delivery), error=None))


def _get_key(delivery: Delivery) -> dict[str, Any]:
    return {column.name: getattr(delivery, column.name) for column in deliveries.primary_key}
