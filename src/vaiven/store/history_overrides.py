"""Per-turn history and instructions, supplied by a caller that keeps its own history."""

from collections.abc import Sequence

from sqlalchemy import (
    Column,
    Connection,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    delete,
    insert,
    or_,
    select,
)

from vaiven.core.records import HistoryOverride, MatchCandidate
from vaiven.store.prepared import PreparedStatement
from vaiven.store.tables import (
    Json,
    build_conversation_column,
    build_required_column,
    conversations,
    messages,
    metadata,
)

briefings = Table(
    "briefings",
    metadata,
    build_conversation_column(),
    Column("turn", Integer, primary_key=True, autoincrement=False),
    build_required_column("briefing", Json(HistoryOverride)),
    Column("mark", Text),
    Index("briefings_by_mark", "mark"),
)

_IN_CONVERSATION = briefings.c.conversation == bindparam("within")
_INSERT = PreparedStatement(insert(briefings))
_FIND = PreparedStatement(
    select(briefings.c.briefing).where(_IN_CONVERSATION, briefings.c.turn == bindparam("at"))
)
_DELETE_OBSOLETE = delete(briefings).where(
    _IN_CONVERSATION,
    or_(briefings.c.turn < bindparam("first"), briefings.c.turn == bindparam("at")),
)


def save_override(
    connection: Connection,
    conversation_id: str,
    turn: int,
    history_override: HistoryOverride,
    fingerprint: str | None,
    first_open_turn: int | None,
) -> None:
    """Store the override and delete those of ended turns, so a resent history is stored once."""
    if first_open_turn is not None:
        connection.execute(
            _DELETE_OBSOLETE, {"within": conversation_id, "first": first_open_turn, "at": turn}
        )
    row = {
        "conversation": conversation_id,
        "turn": turn,
        "briefing": history_override,
        "mark": fingerprint,
    }
    _INSERT.execute_write(connection, row)


def find_override(
    connection: Connection, conversation_id: str, turn: int
) -> HistoryOverride | None:
    row = _FIND.fetch_one(connection, {"within": conversation_id, "at": turn})
    return row[0] if row else None


def find_by_fingerprint(
    connection: Connection, fingerprint: str, limit: int
) -> Sequence[MatchCandidate]:
    """Return the idle conversations whose latest request has `fingerprint`, with its reply."""
    is_turn_reply = (
        (messages.c.conversation == briefings.c.conversation)
        & (messages.c.turn == briefings.c.turn)
        & (messages.c.role == "assistant")
    )
    query = (
        select(briefings.c.conversation, briefings.c.turn, messages.c.parts)
        .select_from(briefings.join(conversations).join(messages, is_turn_reply))
        .where(briefings.c.mark == fingerprint, conversations.c.node.is_(None))
        .limit(limit)
    )
    return [MatchCandidate(*row) for row in connection.execute(query)]
