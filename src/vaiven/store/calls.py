"""Queries on tool calls."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, func, insert, select, update

from vaiven.core.records import CallRecord
from vaiven.store.tables import calls

_SELECT_BY_TURNS = (
    select(calls)
    .where(calls.c.conversation == bindparam("within"))
    .where(calls.c.turn.between(bindparam("first"), bindparam("last")))
    .order_by(calls.c.turn, calls.c.attempt, calls.c.round, calls.c.position)
)
_SELECT_RESULT_SIZES = (
    _SELECT_BY_TURNS.with_only_columns(calls.c.turn, func.sum(func.length(calls.c.result)))
    .group_by(calls.c.turn)
    .order_by(None)
    .order_by(calls.c.turn.desc())
)


def find_first_fitting_turn(
    connection: Connection,
    conversation_id: str,
    first_turn: int,
    last_turn: int,
    max_characters: int,
) -> int:
    """Return the earliest turn from which results up to `last_turn` fit `max_characters`."""
    sizes = connection.execute(
        _SELECT_RESULT_SIZES, {"within": conversation_id, "first": first_turn, "last": last_turn}
    )
    for turn, size in sizes.all():
        if (max_characters := max_characters - size) < 0:
            return int(turn) + 1
    return first_turn


def insert_call(connection: Connection, record: CallRecord) -> None:
    connection.execute(insert(calls), asdict(record))


def update_calls(
    connection: Connection, conversation_id: str, call_ids: Collection[str], **values: Any
) -> None:
    conditions = (calls.c.conversation == conversation_id, calls.c.id.in_(call_ids))
    connection.execute(update(calls).where(*conditions).values(values))


def list_calls(
    connection: Connection, conversation_id: str, first_turn: int, last_turn: int
) -> list[CallRecord]:
    """Return the calls from `first_turn` to `last_turn`, in request order."""
    rows = connection.execute(
        _SELECT_BY_TURNS, {"within": conversation_id, "first": first_turn, "last": last_turn}
    )
    return [CallRecord(*row) for row in rows]
