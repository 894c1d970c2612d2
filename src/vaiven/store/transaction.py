"""A transaction on one conversation: its record, turn machine state and event log."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, func, insert, update

from vaiven.core import turns
from vaiven.core.channels import Destination
from vaiven.core.errors import Refused, StaleAttemptError
from vaiven.core.events import Event
from vaiven.core.parts import Part, Stored
from vaiven.core.records import ConversationRecord
from vaiven.store import files, outbox, tables
from vaiven.store.prepared import PreparedStatement

_INSERT_EVENT = PreparedStatement(insert(tables.events))
_UPDATE_CONVERSATION = PreparedStatement(
    update(tables.conversations).where(
        tables.conversations.c.id == bindparam("key"),
        tables.conversations.c.version == bindparam("read_version"),
    )
)
_UPDATED_COLUMNS = (
    *("title", "own_variables", "token_variables", "state", "version"),
    *("last_event", "draft", "node", "updated_at", "channel", "address"),
)


class ConversationTransaction:
    def __init__(self, connection: Connection, record: ConversationRecord, now: float) -> None:
        self.connection = connection
        self.original = record
        self.record = replace(record)
        self.now = now
        self.events: list[Event] = []

    def emit_event(self, event: Event) -> int:
        """Append `event` to the log, and return its number."""
        self.events.append(event)
        self.record.last_event += 1
        return self.record.last_event

    def compute_actions(self, turn_event: turns.TurnEvent) -> list[turns.Action]:
        self.record.state, actions = turns.apply_event(self.record.state, turn_event, self.now)
        return actions

    def set_destination(self, destination: Destination) -> None:
        """Set where posted messages go. The first channel stays, so a webhook replaces no chat."""
        if self.record.channel in (None, destination.channel):
            self.record.channel, self.record.address = destination.channel, destination.address

    def enqueue_delivery(self, turn: int, destination: Destination | None = None) -> None:
        """Enqueue the assistant message of `turn` for `destination`, or for the conversation's."""
        if self.record.channel:  # Archiving clears it, to cancel the open turns' deliveries too.
            destination = destination or Destination(self.record.channel, self.record.address or "")
            outbox.enqueue_delivery(self.connection, self.record.id, turn, destination)

    def retain_files(self, turn: int, parts: Iterable[Part], attached: bool = False) -> None:
        """Assign the files in `parts` to `turn`, so that the sweep of unsent uploads skips them."""
        if file_ids := {part.id for part in parts if isinstance(part, Stored)}:
            values: dict[str, Any] = {"turn": func.coalesce(tables.files.c.turn, turn)}
            if attached:
                values["attached"] = 1
            if files.update_files(self.connection, self.record.id, file_ids, values) != len(
                file_ids
            ):
                raise Refused("not_found", "A file was removed before it could be sent.")

    def save_changes(self, node: str) -> bool:
        """Write the changes, if any. `node` claims the conversation if it has no owner node."""
        record = self.record
        if record == self.original:
            return False
        record.node = None if record.state.is_idle else record.node or node
        record.version += 1
        record.updated_at = self.now
        condition = {"key": record.id, "read_version": self.original.version}
        values = {name: getattr(record, name) for name in _UPDATED_COLUMNS}
        if _UPDATE_CONVERSATION.execute_write(self.connection, values | condition) != 1:
            raise StaleAttemptError
        for number, event in enumerate(self.events, self.original.last_event + 1):
            row = {"conversation": record.id, "number": number, "event": event}
            _INSERT_EVENT.execute_write(self.connection, row)
        return True
