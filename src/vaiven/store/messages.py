"""Queries on messages. They are ordered by turn, so a reply precedes the turns queued after it."""

from typing import Any, Literal, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import (
    Connection,
    bindparam,
    delete,
    func,
    insert,
    select,
    tuple_,
    type_coerce,
    update,
)

from vaiven.core.parts import Message
from vaiven.core.records import MessageCursor
from vaiven.core.trace import ReplySummary, ReplyTrace
from vaiven.store.instructions import store_long_instructions
from vaiven.store.prepared import PreparedStatement
from vaiven.store.tables import Json, messages

Role = Literal["user", "assistant"]


_COLUMNS = [messages.c[name] for name in Message.__struct_fields__]
_IN_CONVERSATION = messages.c.conversation == bindparam("within")
_IS_MESSAGE = (
    _IN_CONVERSATION,
    messages.c.role == bindparam("by"),
    messages.c.id == bindparam("key"),
)
_INSERT = PreparedStatement(insert(messages))
_FIND = PreparedStatement(select(*_COLUMNS).where(*_IS_MESSAGE))
_SELECT_REPLY = PreparedStatement(
    select(messages.c.position, *_COLUMNS).where(
        _IN_CONVERSATION, messages.c.turn == bindparam("turn"), messages.c.role == bindparam("by")
    )
)
_SELECT_BEFORE = PreparedStatement(
    select(messages.c.position, *_COLUMNS)
    .where(
        _IN_CONVERSATION,
        tuple_(messages.c.turn, messages.c.position) < tuple_(bindparam("turn"), bindparam("at")),
    )
    .order_by(messages.c.turn.desc(), messages.c.position.desc())
    .limit(bindparam("most"))
)
_SELECT_SUMMARY = select(type_coerce(messages.c.details, Json(ReplySummary))).where(*_IS_MESSAGE)


class StoredReply(NamedTuple):
    message: Message
    position: int
    """The number of the event that ended it."""


def insert_message(
    connection: Connection,
    conversation_id: str,
    position: int,
    message: Message,
    trace: ReplyTrace | None = None,
) -> None:
    details = trace and store_long_instructions(connection, conversation_id, trace)
    row = {"conversation": conversation_id, "position": position, "details": details}
    _INSERT.execute_write(connection, asdict(message) | row)


def find_message(
    connection: Connection, conversation_id: str, role: Role, message_id: str
) -> Message | None:
    row = _FIND.fetch_one(connection, {"within": conversation_id, "by": role, "key": message_id})
    return Message(*row) if row else None


def find_reply(connection: Connection, conversation_id: str, turn: int) -> StoredReply | None:
    """Return the reply to `turn`, or None if the turn has not ended."""
    row = _SELECT_REPLY.fetch_one(
        connection, {"within": conversation_id, "turn": turn, "by": "assistant"}
    )
    return StoredReply(Message(*row[1:]), row[0]) if row else None


def get_reply_trace(connection: Connection, conversation_id: str, reply_id: str) -> ReplyTrace:
    parameters = {"within": conversation_id, "by": "assistant", "key": reply_id}
    query = select(messages.c.details).where(*_IS_MESSAGE)
    return connection.scalar(query, parameters) or ReplyTrace()


def get_reply_summary(connection: Connection, conversation_id: str, reply_id: str) -> ReplySummary:
    parameters = {"within": conversation_id, "by": "assistant", "key": reply_id}
    return connection.scalar(_SELECT_SUMMARY, parameters) or ReplySummary()


def update_message(
    connection: Connection, conversation_id: str, role: Role, message_id: str, **values: Any
) -> bool:
    query = update(messages).where(*_IS_MESSAGE).values(values)
    result = connection.execute(query, {"within": conversation_id, "by": role, "key": message_id})
    return result.rowcount > 0


def delete_reply(connection: Connection, conversation_id: str, reply_id: str) -> None:
    query = delete(messages).where(*_IS_MESSAGE)
    connection.execute(query, {"within": conversation_id, "by": "assistant", "key": reply_id})


def list_messages_before(
    connection: Connection, conversation_id: str, cursor: MessageCursor, limit: int
) -> tuple[list[Message], MessageCursor | None]:
    """Return up to `limit` messages before `cursor`, oldest first, and the next cursor."""
    parameters = {"within": conversation_id, "turn": cursor[0], "at": cursor[1], "most": limit + 1}
    rows = _SELECT_BEFORE.fetch_all(connection, parameters)
    page = [Message(*row[1:]) for row in reversed(rows[:limit])]
    return page, (page[0].turn, rows[limit - 1][0]) if len(rows) > limit else None


def get_message_page(
    connection: Connection, conversation_id: str, offset: int, limit: int
) -> tuple[int, list[Message]]:
    """Return the total count and a page of messages, oldest first."""
    in_conversation = messages.c.conversation == conversation_id
    query = select(*_COLUMNS).where(in_conversation)
    ordered_query = query.order_by(messages.c.turn, messages.c.position).offset(offset).limit(limit)
    total = connection.scalar(select(func.count()).where(in_conversation)) or 0
    return total, [Message(*row) for row in connection.execute(ordered_query)]
