"""Admits a message in one transaction: validates it, stores it, and assigns it to a turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vaiven.attachments.storage import build_file_part
from vaiven.core import turns
from vaiven.core.channels import Batch, Destination
from vaiven.core.errors import Refused
from vaiven.core.events import MessageAccepted
from vaiven.core.input_policy import InputPolicy, Purpose
from vaiven.core.parts import Audio, FilePart, Message, Part, Text, sanitize_text
from vaiven.core.quotas import Quota
from vaiven.core.records import FileRecord, HistoryOverride, generate_id
from vaiven.engine.preprocessing import build_title
from vaiven.engine.uploads import reject_unreadable_file
from vaiven.readers import get_format
from vaiven.store import files, history_overrides, messages, quotas
from vaiven.store.reply_lifecycle import execute_actions
from vaiven.store.transaction import ConversationTransaction


@dataclass(frozen=True, slots=True, kw_only=True)
class SendOptions:
    """What a surface sets on a message besides its content. Not part of the public API."""

    variables: Mapping[str, str] | None = None
    """Merged into the conversation's own variables."""
    token_variables: Mapping[str, str] | None = None
    """Replaces the variables of the visitor's previous token, unless None."""
    from_messaging_app: bool = False
    expects_more: bool = False
    batch: Batch | None = None
    """Consecutive messages of one batch count as one toward `merge_messages`."""
    quotas: Sequence[Quota] = ()
    history_override: HistoryOverride | None = None
    fingerprint: str | None = None
    """The lookup key of `history_override`."""
    exclusive: bool = False
    """Reject the message rather than merge or queue it."""
    after_turn: int | None = None
    """Reject the message unless this turn is still the newest."""
    deliver_to: Destination | None = None


@dataclass(frozen=True, slots=True)
class IncomingMessage:
    id: str | None
    text: str
    files: Sequence[str]
    voice: str | None
    options: SendOptions


def admit_message(
    transaction: ConversationTransaction,
    incoming: IncomingMessage,
    input_policy: InputPolicy,
    merge_policy: turns.MergePolicy,
    overload_error: Refused | None,
) -> Message:
    """Store `incoming`. Raise `overload_error`, if set, when the conversation is idle."""
    connection, conversation, options = transaction.connection, transaction.record, incoming.options
    if options.after_turn not in (None, conversation.state.opened):
        raise Refused("conflict", f"Turn {options.after_turn} is no longer the newest turn.")
    if incoming.id and (
        existing_message := messages.find_message(connection, conversation.id, "user", incoming.id)
    ):
        return existing_message
    input_policy.check_message(incoming.text, incoming.files, incoming.voice is not None)
    parts = _build_parts(transaction, incoming, input_policy)
    if overload_error and conversation.node is None:
        raise overload_error

    message_id, has_files = incoming.id or generate_id(), bool(incoming.files or incoming.voice)
    received_event = turns.MessageReceived(
        message_id,
        merge_policy,
        not has_files,
        options.from_messaging_app,
        options.expects_more,
        options.batch,
        options.deliver_to,
    )
    actions = transaction.compute_actions(received_event)
    quotas.charge_quotas(connection, options.quotas, transaction.now)
    message = Message(message_id, "user", conversation.state.opened, parts, transaction.now)
    messages.insert_message(
        connection,
        conversation.id,
        transaction.emit_event(MessageAccepted(message.turn, message)),
        message,
    )
    if has_files:
        transcribed_id = incoming.voice if input_policy.input.voice == "speech_to_text" else None
        transaction.retain_files(message.turn, message.files)
        attached_parts = (
            file_part
            for file_part in message.files
            if file_part.id != transcribed_id or file_part.id in incoming.files
        )
        transaction.retain_files(message.turn, attached_parts, attached=True)
    if options.history_override:
        _save_history_override(
            transaction, message.turn, options.history_override, options.fingerprint
        )
    if options.deliver_to:
        transaction.set_destination(options.deliver_to)
    first_file_name = next((part.name for part in message.files if part.id != incoming.voice), "")
    conversation.title = conversation.title or build_title(incoming.text) or first_file_name
    conversation.own_variables = conversation.own_variables | sanitize_variables(options.variables)
    if options.token_variables is not None:
        conversation.token_variables = sanitize_variables(options.token_variables)
    execute_actions(transaction, actions)
    return message


def sanitize_variables(variables: Mapping[str, str] | None) -> dict[str, str]:
    return {
        sanitize_text(name): sanitize_text(str(value)) for name, value in (variables or {}).items()
    }


def _save_history_override(
    transaction: ConversationTransaction,
    turn: int,
    history_override: HistoryOverride,
    fingerprint: str | None,
) -> None:
    parts = (part for message in history_override.history for part in message.parts)
    transaction.retain_files(turn, parts, attached=True)
    first_open_turn = (
        transaction.record.state.turns[0].number if transaction.original.state.opened else None
    )
    history_overrides.save_override(
        transaction.connection,
        transaction.record.id,
        turn,
        history_override,
        fingerprint,
        first_open_turn,
    )


def _build_parts(
    transaction: ConversationTransaction, incoming: IncomingMessage, input_policy: InputPolicy
) -> tuple[Part, ...]:
    requested_files: list[tuple[str, Purpose]] = [
        (file_id, "attachment") for file_id in dict.fromkeys(incoming.files)
    ]
    if incoming.voice is not None:
        requested_files.append((incoming.voice, "voice"))
    file_records = files.find_files(
        transaction.connection, transaction.record.id, [file_id for file_id, _ in requested_files]
    )
    parts: list[Part] = [
        _build_file_part(file_records.get(file_id), purpose, input_policy)
        for file_id, purpose in requested_files
    ]
    return (*parts, Text(incoming.text)) if incoming.text.strip() else tuple(parts)


def _build_file_part(
    file: FileRecord | None, purpose: Purpose, input_policy: InputPolicy
) -> FilePart:
    if file is None:
        raise Refused("not_found", "There is no such file in this conversation.")
    file_format = get_format(file.format)
    input_policy.check_file(file.name, file_format, file.size, purpose)
    reject_unreadable_file(file.name, file.reading.error if file.reading else None)
    if purpose == "voice":
        return Audio(
            file.id, file.name, file_format.name, file_format.media_type, file.size, purpose="voice"
        )
    return build_file_part(file)
