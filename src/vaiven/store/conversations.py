"""Queries on conversations and their event logs."""

from collections.abc import Collection, Sequence

from msgspec.structs import asdict
from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select

from vaiven.core.errors import Refused
from vaiven.core.events import Event
from vaiven.core.records import ConversationRecord
from vaiven.core.search import ConversationListing
from vaiven.store.database import upsert
from vaiven.store.prepared import PreparedStatement
from vaiven.store.tables import conversations, events, messages, pending_deletions

EVENTS_PER_PAGE = 200

_SELECT_BY_ID = select(conversations).where(conversations.c.id == bindparam("id"))
_INSERT = PreparedStatement(insert(conversations))
_GET = PreparedStatement(_SELECT_BY_ID)
_LOCK = PreparedStatement(_SELECT_BY_ID.with_for_update(key_share=True))
_SELECT_EVENTS = (
    select(events.c.event)
    .where(events.c.conversation == bindparam("id"), events.c.number > bindparam("after"))
    .order_by(events.c.number)
)
_SELECT_EVENT_PAGE = PreparedStatement(_SELECT_EVENTS.limit(EVENTS_PER_PAGE))


def build_not_found_error() -> Refused:
    return Refused("not_found", "There is no such conversation.")


def insert_conversation(connection: Connection, record: ConversationRecord) -> None:
    _INSERT.execute_write(connection, asdict(record))


def find_conversation(connection: Connection, conversation_id: str) -> ConversationRecord | None:
    row = _GET.fetch_one(connection, {"id": conversation_id})
    return ConversationRecord(*row) if row else None


def lock_conversation(connection: Connection, conversation_id: str) -> ConversationRecord:
    """Lock the conversation's row until the transaction ends."""
    if (row := _LOCK.fetch_one(connection, {"id": conversation_id})) is None:
        raise build_not_found_error()
    return ConversationRecord(*row)


def list_recent_conversations(
    connection: Connection, agent: str, owner: str | None, before: float | None, limit: int
) -> list[ConversationRecord]:
    query = select(conversations).where(conversations.c.agent == agent)
    if owner is not None:
        query = query.where(conversations.c.owner == owner)
    if before is not None:
        query = query.where(conversations.c.updated_at < before)
    rows = connection.execute(query.order_by(conversations.c.updated_at.desc()).limit(limit))
    return [ConversationRecord(*row) for row in rows]


def get_conversation_page(
    connection: Connection,
    agent: str,
    owner: str | None,
    sources: Collection[str] | None,
    activity_range: tuple[float, float],
    offset: int,
    limit: int,
) -> tuple[int, list[ConversationListing]]:
    """Return the total count and a page of conversations, most recently active first."""
    columns = conversations.c
    conditions = [columns.agent == agent, columns.updated_at.between(*activity_range)]
    conditions += [] if owner is None else [columns.owner == owner]
    conditions += [] if sources is None else [columns.source.in_(sources)]
    message_count = (
        select(func.count()).where(messages.c.conversation == columns.id).scalar_subquery()
    )
    query = select(
        columns.id, columns.owner, columns.source, columns.title, columns.updated_at, message_count
    )
    ordered_query = query.where(*conditions).order_by(columns.updated_at.desc(), columns.id)
    total = connection.scalar(select(func.count()).where(*conditions)) or 0
    rows = connection.execute(ordered_query.offset(offset).limit(limit))
    return total, [ConversationListing(*row) for row in rows]


def delete_conversation(connection: Connection, conversation_id: str) -> None:
    connection.execute(delete(conversations).where(conversations.c.id == conversation_id))
    query = upsert(connection, pending_deletions).values(conversation=conversation_id)
    connection.execute(query.on_conflict_do_nothing())


def list_pending_deletions(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(pending_deletions)).all()


def complete_deletion(connection: Connection, conversation_id: str) -> None:
    connection.execute(delete(pending_deletions).filter_by(conversation=conversation_id))


def list_events_after(connection: Connection, conversation_id: str, after: int) -> Sequence[Event]:
    return connection.scalars(_SELECT_EVENTS, {"id": conversation_id, "after": after}).all()


def get_event_page(
    connection: Connection, conversation_id: str, after: int
) -> Sequence[Event] | None:
    """Return a page of events from number `after + 1`, or None if the conversation is deleted."""
    rows = _SELECT_EVENT_PAGE.fetch_all(connection, {"id": conversation_id, "after": after})
    page = [event for (event,) in rows]
    return page if page or find_conversation(connection, conversation_id) else None


def list_updated_since(
    connection: Connection, since: float
) -> Sequence[Row[str, int, int, str | None]]:
    columns = (conversations.c[name] for name in ("id", "version", "last_event", "node"))
    return connection.execute(select(*columns).where(conversations.c.updated_at >= since)).all()


def list_inactive_since(connection: Connection, since: float, limit: int) -> Sequence[str]:
    is_inactive = (conversations.c.updated_at < since, conversations.c.node.is_(None))
    return connection.scalars(select(conversations.c.id).where(*is_inactive).limit(limit)).all()
