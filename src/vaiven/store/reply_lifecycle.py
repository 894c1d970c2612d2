"""Executes the turn machine's actions: starts and ends replies, and stores their messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final, assert_never

from vaiven.core import turns
from vaiven.core.events import (
    AudioEnded,
    NoticeGiven,
    PartAdded,
    ReplyCompleted,
    ReplyFailed,
    ReplyStarted,
    ReplyStopped,
    ReplySuperseded,
    build_reply_id,
)
from vaiven.core.parts import Message, Notice, Part, Text
from vaiven.core.trace import ReplyTrace
from vaiven.store import calls, conversations, messages
from vaiven.store.store import Store, retry_on_storage_error
from vaiven.store.transaction import ConversationTransaction

UNKNOWN_OUTCOME = (
    "The server stopped while this call was running, so its outcome is unknown. It may have "
    "taken effect. It will not be run again; tell the user if that matters."
)
_INTERRUPTED = Notice("interrupted", "The server stopped while it was answering.")
SPEECH_FAILED = Notice("speech_failed", "The reply could not be spoken.")


@dataclass(frozen=True, slots=True)
class ReplyResult:
    """The result of a turn's final reply or its speech. The defaults describe a crash."""

    text: str = ""
    error: Notice = _INTERRUPTED
    trace: ReplyTrace | None = None
    speech: tuple[Part, ...] = ()
    speech_notices: tuple[Notice, ...] = (SPEECH_FAILED,)


_EMPTY_RESULT = ReplyResult()


async def commit_turn_event(
    store: Store, conversation_id: str, event: turns.TurnEvent, result: ReplyResult = _EMPTY_RESULT
) -> None:
    """Apply `event` in its own transaction, retrying while storage is unavailable."""
    edit = partial(apply_turn_event, turn_event=event, result=result)
    await retry_on_storage_error(lambda: store.run_transaction(conversation_id, edit))


def apply_turn_event(
    transaction: ConversationTransaction,
    turn_event: turns.TurnEvent,
    result: ReplyResult = _EMPTY_RESULT,
) -> None:
    execute_actions(transaction, transaction.compute_actions(turn_event), result)


def execute_actions(
    transaction: ConversationTransaction,
    actions: list[turns.Action],
    result: ReplyResult = _EMPTY_RESULT,
) -> None:
    conversation_id = transaction.record.id
    for action in actions:
        match action:
            case turns.StartReply(turn, attempt):
                started = ReplyStarted(turn, build_reply_id(conversation_id, turn, attempt))
                transaction.record.draft = transaction.emit_event(started)
            case turns.EndReply(turn, attempt, "superseded", retracted):
                reply_id = build_reply_id(conversation_id, turn, attempt)
                transaction.emit_event(ReplySuperseded(turn, reply_id, retracted))
                transaction.record.draft = 0
            case turns.EndReply(turn, attempt, outcome):
                _end_reply(transaction, turn, attempt, outcome, result)
                if action.destination:
                    transaction.enqueue_delivery(turn, action.destination)
                transaction.record.draft = 0
            case turns.EndSpeech(turn, attempt):
                _end_speech(
                    transaction, turn, build_reply_id(conversation_id, turn, attempt), result
                )
            case turns.MarkCallsUnknown(call_ids):
                values = {"state": "unknown", "result": UNKNOWN_OUTCOME}
                calls.update_calls(transaction.connection, conversation_id, call_ids, **values)
            case _:
                assert_never(action)


def append_late_parts(
    transaction: ConversationTransaction, turn: int, parts: Sequence[Part]
) -> None:
    """Append tool output `parts` to the reply of a turn that already stopped or failed."""
    connection, conversation_id = transaction.connection, transaction.record.id
    if not parts or not (stored_reply := messages.find_reply(connection, conversation_id, turn)):
        return
    reply = stored_reply.message
    if added_parts := [part for part in parts if part not in reply.parts]:
        all_parts = (*reply.parts, *added_parts)
        messages.update_message(connection, conversation_id, "assistant", reply.id, parts=all_parts)
        for part in added_parts:
            transaction.emit_event(PartAdded(turn, reply.id, part))


def _end_reply(
    transaction: ConversationTransaction,
    turn: int,
    attempt: int,
    outcome: turns.Outcome,
    result: ReplyResult,
) -> None:
    connection, conversation_id = transaction.connection, transaction.record.id
    reply_id = build_reply_id(conversation_id, turn, attempt)
    assert outcome != "superseded"
    if outcome == "failed":
        parts: tuple[Part, ...] = ()
        notices: tuple[Notice, ...] = (result.error,)
        position = transaction.emit_event(
            ReplyFailed(turn, reply_id, result.error.code, result.error.message)
        )
    else:
        added_parts, notices = _load_parts_and_notices(transaction, reply_id)
        parts = (Text(result.text), *added_parts) if result.text else added_parts
        speaking = (turn, attempt) in transaction.record.state.speaking
        position = transaction.emit_event(
            ReplyCompleted(turn, reply_id, result.text, added_parts, speaking)
            if outcome == "completed"
            else ReplyStopped(turn, reply_id, result.text, added_parts)
        )
    message = Message(reply_id, "assistant", turn, parts, transaction.now, outcome, notices)
    messages.insert_message(connection, conversation_id, position, message, result.trace)
    if outcome != "completed":
        turn_calls = calls.list_calls(connection, conversation_id, turn, turn)
        append_late_parts(transaction, turn, [part for call in turn_calls for part in call.parts])


def _end_speech(
    transaction: ConversationTransaction, turn: int, reply_id: str, result: ReplyResult
) -> None:
    message_key: Final = (transaction.connection, transaction.record.id, "assistant", reply_id)
    if message := messages.find_message(*message_key):
        notices = (*message.notices, *result.speech_notices)
        messages.update_message(
            *message_key, parts=(*message.parts, *result.speech), notices=notices
        )
    transaction.retain_files(turn, result.speech)
    for part in result.speech:
        transaction.emit_event(PartAdded(turn, reply_id, part))
    for notice in result.speech_notices:
        transaction.emit_event(NoticeGiven(turn, notice.code, notice.message, reply_id))
    transaction.emit_event(AudioEnded(turn, reply_id))


def _load_parts_and_notices(
    transaction: ConversationTransaction, reply_id: str
) -> tuple[tuple[Part, ...], tuple[Notice, ...]]:
    """Read from the event log, because another server may be running the reply."""
    record = transaction.record
    if record.draft >= transaction.original.last_event:
        return (), ()
    logged_events = conversations.list_events_after(transaction.connection, record.id, record.draft)
    parts = [
        event.part
        for event in logged_events
        if isinstance(event, PartAdded) and event.reply == reply_id
    ]
    notices = [
        Notice(event.code, event.message)
        for event in logged_events
        if isinstance(event, NoticeGiven) and event.message_id == reply_id
    ]
    return tuple(parts), tuple(notices)
