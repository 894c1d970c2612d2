"""Loads a conversation's history, grouped by turn, for prompt building."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from vaiven.core.parts import Audio, FilePart, Message, Notice, Part, Text, is_file
from vaiven.core.records import CallRecord, FileRecord, HistoryOverride, MessageCursor
from vaiven.models.base import AssistantEntry, Entry, ToolCall, ToolRound, UserEntry
from vaiven.store import calls, files, history_overrides, messages
from vaiven.store.database import Connection

# Far more than any context window holds, but a bound on the cost of a long conversation.
_MAX_MESSAGES = 1000
_MAX_CHARACTERS = 4_000_000
_MAX_FILES = 100
_MAX_MERGED_MESSAGES = 21
_PAGE_SIZE = 100
_FILTER_CODES = ("message_filtered", "reply_filtered")
_STATUS_NOTES = {
    "stopped": (
        "[The user stopped your reply to the message above. Do not act on that message unless "
        "they ask again. Their new message follows.]"
    ),
    "failed": (
        "[Your reply to the message above failed, and the user got no answer. It is an earlier "
        "message: act on it only if their new message, which follows, refers to it.]"
    ),
}


@dataclass(slots=True)
class HistoryTurn:
    number: int
    user_messages: list[Message] = field(default_factory=list)
    calls: list[CallRecord] = field(default_factory=list)
    reply: Message | None = None
    round_texts: dict[tuple[str, int, int], str] = field(default_factory=dict)
    """What the model wrote before its calls, by caller, attempt and round. It is not stored, so
    that a superseded draft stays out of the next attempt's context."""

    @property
    def question(self) -> str:
        return "\n".join(message.text for message in self.user_messages if message.text)

    @property
    def files(self) -> list[FilePart]:
        return [part for message in self.user_messages for part in message.files]

    @property
    def file_ids(self) -> set[str]:
        return {part.id for part in self.files}

    @property
    def answer(self) -> str:
        return "\n".join(map(_format_part, self.reply.parts)).strip() if self.reply else ""

    def build_tool_rounds(self, caller: str, results: dict[str, str] | None = None) -> list[Entry]:
        """Build the tool rounds of `caller`. `results` overrides results by call id."""
        caller_calls = [call for call in self.calls if call.caller == caller]
        return [
            ToolRound(
                tuple((_to_tool_call(c), (results or {}).get(c.id, c.result)) for c in round_calls),
                self.round_texts.get(round_key, ""),
            )
            for round_key, round_calls in groupby(
                caller_calls, lambda call: (caller, call.attempt, call.round)
            )
        ]

    def build_reply_entries(self, caller: str) -> list[Entry]:
        """Build the entries that follow the user's messages. A failed reply adds no text."""
        entries = self.build_tool_rounds(caller) + (
            [AssistantEntry(self.answer)] if self.answer else []
        )
        return [*entries, UserEntry((self.status_note,))] if self.status_note else entries

    @property
    def status_note(self) -> str:
        """Without it, an unanswered message would read as part of the next one."""
        return _STATUS_NOTES.get(self.reply.status or "", "") if self.reply else ""


@dataclass(slots=True)
class History:
    earlier: list[HistoryTurn]
    current: HistoryTurn
    files: dict[str, FileRecord]
    """The user's most recent files by id, newest first."""
    is_complete: bool
    instructions: str = ""
    """The caller's instructions, appended to the agent's."""
    allows_speech: bool = True

    @property
    def turns(self) -> list[HistoryTurn]:
        return [*self.earlier, self.current]

    def is_new_file(self, file_id: str | None) -> bool:
        return file_id in self.current.file_ids

    def is_already_reported(self, notice: Notice) -> bool:
        """Whether an earlier reply has this notice, unless it is about the current messages."""
        new_files = self.current.files
        if notice.code == "text_shortened" or any(f.name in notice.message for f in new_files):
            return False
        return any(turn.reply and notice in turn.reply.notices for turn in self.earlier)


def load_history(
    connection: Connection, conversation_id: str, turn: int, with_calls: bool
) -> History:
    """Load the history up to and including `turn`, without later queued turns."""
    if history_override := history_overrides.find_override(connection, conversation_id, turn):
        return _load_overridden_history(
            connection, conversation_id, turn, with_calls, history_override
        )
    loaded_messages: list[Message] = []
    cursor: MessageCursor | None = (turn + 1, 0)
    character_count = 0
    while cursor and len(loaded_messages) < _MAX_MESSAGES and character_count < _MAX_CHARACTERS:
        page, cursor = messages.list_messages_before(
            connection, conversation_id, cursor, _PAGE_SIZE
        )
        character_count += sum(len(message.text) for message in page)
        loaded_messages[:0] = page

    turns = _group_by_turn(loaded_messages)
    current = turns.pop(turn)
    if cursor:
        turns.pop(loaded_messages[0].turn, None)  # Its first messages may be on the next page.
    has_files, is_complete = (
        cursor or any(message.files for message in loaded_messages),
        cursor is None,
    )
    if with_calls or has_files:
        first_turn = min(turns, default=turn)
        if turns:
            first_turn = calls.find_first_fitting_turn(
                connection, conversation_id, first_turn, turn - 1, _MAX_CHARACTERS
            )
            is_complete &= first_turn == min(turns)
            turns = {
                number: history_turn
                for number, history_turn in turns.items()
                if number >= first_turn
            }
        for call in calls.list_calls(connection, conversation_id, first_turn, turn):
            turns.get(call.turn, current).calls.append(call)
    files_by_id = (
        files.list_attached_files(connection, conversation_id, turn, _MAX_FILES)
        if has_files
        else {}
    )
    earlier = list(turns.values())
    for history_turn in _find_filtered_turns(earlier):
        for file_id in history_turn.file_ids - current.file_ids:
            files_by_id.pop(file_id, None)
        _redact_turn(history_turn)
    return History(earlier, current, files_by_id, is_complete)


def _find_filtered_turns(earlier: list[HistoryTurn]) -> list[HistoryTurn]:
    """With the unanswered turns just before each: the filter got them as one user message."""
    filtered: list[HistoryTurn] = []
    unanswered: list[HistoryTurn] = []
    for history_turn in earlier:
        if history_turn.reply and any(
            notice.code in _FILTER_CODES for notice in history_turn.reply.notices
        ):
            filtered += [*unanswered, history_turn]
            unanswered = []
        elif history_turn.reply and history_turn.reply.parts:
            unanswered = []
        else:
            unanswered.append(history_turn)
    return filtered


def _redact_turn(history_turn: HistoryTurn) -> None:
    """A provider would block every later request that repeated any of this turn."""
    note = "An earlier message was blocked by a content filter, and is omitted."
    if tool_names := sorted({call.tool for call in history_turn.calls if call.state == "done"}):
        note += f" These tools had already run for it: {', '.join(tool_names)}."
    history_turn.user_messages = [
        replace(message, parts=(Text(f"[{note}]"),)) for message in history_turn.user_messages[:1]
    ]
    history_turn.calls, history_turn.reply = [], None


def _load_overridden_history(
    connection: Connection,
    conversation_id: str,
    turn: int,
    with_calls: bool,
    history_override: HistoryOverride,
) -> History:
    """Load a history in which `history_override` replaces the stored turns, files and calls."""
    newest, _ = messages.list_messages_before(
        connection, conversation_id, (turn + 1, 0), _MAX_MERGED_MESSAGES
    )
    current = _group_by_turn(newest)[turn]
    earlier = list(_group_by_turn(history_override.history).values())
    # A caller whose requests were merged may list the first of them, and their drafts, as history.
    for merged in reversed(current.user_messages[:-1]):
        if earlier and [*map(_get_message_key, earlier[-1].user_messages[-1:])] == [
            _get_message_key(merged)
        ]:
            earlier[-1].user_messages.pop()
            earlier[-1].reply = None
            if not earlier[-1].user_messages:
                earlier.pop()
    user_messages = (
        message for history_turn in (*earlier, current) for message in history_turn.user_messages
    )
    file_ids = [part.id for message in user_messages for part in message.files][::-1][:_MAX_FILES]
    stored_files = files.find_files(connection, conversation_id, file_ids)
    if with_calls or file_ids:
        current.calls += calls.list_calls(connection, conversation_id, turn, turn)
    files_by_id = {file_id: stored_files[file_id] for file_id in file_ids}
    return History(
        earlier, current, files_by_id, True, history_override.instructions, history_override.spoken
    )


def _get_message_key(message: Message) -> tuple[str, list[int]]:
    return message.text, [part.size for part in message.files]


def _group_by_turn(history_messages: Iterable[Message]) -> dict[int, HistoryTurn]:
    turns: dict[int, HistoryTurn] = {}
    for message in history_messages:
        history_turn = turns.get(message.turn) or turns.setdefault(
            message.turn, HistoryTurn(message.turn)
        )
        if message.role == "user":
            history_turn.user_messages.append(message)
        else:
            history_turn.reply = message
    return turns


def _to_tool_call(call: CallRecord) -> ToolCall:
    return ToolCall(call.model_call_id, call.tool, call.arguments, call.replay)


def _format_part(part: Part) -> str:
    if not is_file(part):
        return part.text
    if isinstance(part, Audio) and (part.purpose == "speech" or part.transcript):
        return part.transcript or ""
    return f"[Sent the {part.type} {part.name}]"
