"""Replaces the text of an accepted message, in one transaction. An edit is a merge."""

from collections.abc import Sequence

from msgspec.structs import replace

from vaiven.core import turns
from vaiven.core.errors import Refused
from vaiven.core.events import MessageEdited
from vaiven.core.input_policy import InputPolicy
from vaiven.core.parts import Message, Text, is_typed_text
from vaiven.core.quotas import Quota
from vaiven.engine.preprocessing import build_title
from vaiven.store import messages, quotas
from vaiven.store.reply_lifecycle import execute_actions
from vaiven.store.transaction import ConversationTransaction


def edit_message(
    transaction: ConversationTransaction,
    message_id: str,
    text: str,
    input_policy: InputPolicy,
    request_quotas: Sequence[Quota],
) -> Message:
    """Replace the typed text, keeping files and transcript. Unchanged `text` restarts nothing."""
    connection, conversation = transaction.connection, transaction.record
    if (original := messages.find_message(connection, conversation.id, "user", message_id)) is None:
        raise Refused("not_found", "There is no such message in this conversation.")
    kept_parts = tuple(part for part in original.parts if not is_typed_text(part))
    input_policy.check_message(text, (), has_voice=bool(kept_parts))
    edited = replace(original, parts=(*kept_parts, Text(text)) if text.strip() else kept_parts)
    if edited == original:
        return original
    actions = transaction.compute_actions(turns.TurnEdited(original.turn))
    quotas.charge_quotas(connection, request_quotas, transaction.now)
    messages.update_message(connection, conversation.id, "user", message_id, parts=edited.parts)
    transaction.emit_event(MessageEdited(edited.turn, edited))
    if conversation.title == build_title(original.text):
        conversation.title = build_title(edited.text) or conversation.title
    execute_actions(transaction, actions)
    return edited
