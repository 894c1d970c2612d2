"""Stores an assistant message that answers no user message."""

from collections.abc import Sequence

from vaiven.attachments.storage import build_file_part
from vaiven.core import turns
from vaiven.core.events import MessagePosted
from vaiven.core.parts import Message, Text
from vaiven.core.records import FileRecord, generate_id
from vaiven.store import messages
from vaiven.store.transaction import ConversationTransaction


def post_message(
    text: str, files: Sequence[FileRecord], transaction: ConversationTransaction
) -> Message:
    transaction.compute_actions(turns.PostRequested())  # It starts and ends no reply.
    turn = transaction.record.state.opened
    parts = (*([Text(text)] if text.strip() else []), *map(build_file_part, files))
    message = Message(generate_id(), "assistant", turn, parts, transaction.now, "completed")
    position = transaction.emit_event(MessagePosted(turn, message))
    messages.insert_message(transaction.connection, transaction.record.id, position, message)
    transaction.retain_files(turn, parts)
    transaction.enqueue_delivery(turn)
    return message
