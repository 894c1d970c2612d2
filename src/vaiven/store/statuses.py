"""Reads the tool and workflow statuses of past turns from the event log."""

from sqlalchemy import Connection, Text, func, or_, select, type_coerce

from vaiven.core.events import ToolStatus, WorkflowStatus
from vaiven.store import messages
from vaiven.store.tables import events
from vaiven.store.tables import messages as messages_table

type Status = ToolStatus | WorkflowStatus

# msgspec encodes the tag first, so other events need no decoding.
_IS_STATUS = or_(
    *(
        type_coerce(events.c.event, Text).startswith(f'{{"type":"{kind}.status"')
        for kind in ("tool", "workflow")
    )
)


def list_statuses(
    connection: Connection, conversation_id: str, first_turn: int, last_turn: int
) -> list[Status]:
    """Return the latest status of each call and step in these turns, in order of their start."""
    first_position = select(func.min(messages_table.c.position)).where(
        messages_table.c.conversation == conversation_id, messages_table.c.turn == first_turn
    )
    query = select(events.c.event).where(
        events.c.conversation == conversation_id,
        events.c.number > first_position.scalar_subquery(),
        _IS_STATUS,
    )
    # A call can outlive its own turn, but the reply to the next user message waits for it.
    next_turn = connection.scalar(
        select(func.min(messages_table.c.turn))
        .filter_by(conversation=conversation_id, role="user")
        .where(messages_table.c.turn > last_turn)
    )
    if next_turn and (next_reply := messages.find_reply(connection, conversation_id, next_turn)):
        query = query.where(events.c.number < next_reply.position)
    latest = {
        (status.call, status.label): status
        for status in connection.scalars(query.order_by(events.c.number))
        if first_turn <= status.turn <= last_turn
    }
    return list(latest.values())
