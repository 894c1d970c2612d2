"""The events that a conversation publishes. Every event has a `type` and a `turn`."""

from typing import Literal

from msgspec import Struct

from vaiven.core.parts import Message, Part

CallState = Literal["running", "done", "failed"]


class _TurnScopedEvent(Struct, frozen=True, omit_defaults=True):
    turn: int

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class _ReplyScopedEvent(_TurnScopedEvent, frozen=True):
    reply: str


class MessageAccepted(_TurnScopedEvent, frozen=True, tag="message.accepted"):
    message: Message


class MessageEdited(_TurnScopedEvent, frozen=True, tag="message.edited"):
    """Replaces the user's message that has the same id."""

    message: Message


class MessagePosted(_TurnScopedEvent, frozen=True, tag="message.posted"):
    """A complete assistant message that answers no user message. It has a turn to itself."""

    message: Message


class Transcribed(_TurnScopedEvent, frozen=True, tag="transcript"):
    message_id: str
    text: str


class NoticeGiven(_TurnScopedEvent, frozen=True, tag="notice"):
    code: str
    message: str
    message_id: str
    """The id of the user message or reply that the notice refers to."""


class ReplyStarted(_ReplyScopedEvent, frozen=True, tag="reply.started"):
    pass


class TextDelta(_ReplyScopedEvent, frozen=True, tag="text.delta"):
    text: str


class ReplySnapshot(_ReplyScopedEvent, frozen=True, tag="reply.snapshot"):
    """Replaces a subscriber's text of this reply when its deltas are no longer available."""

    text: str


class AudioDelta(_ReplyScopedEvent, frozen=True, tag="audio.delta"):
    """One clause of speech, as a complete WAV file. Only live subscribers receive it."""

    index: int
    audio: bytes


class AudioEnded(_ReplyScopedEvent, frozen=True, tag="audio.ended"):
    """Follows a completed reply that was still `speaking`."""


class PartAdded(_ReplyScopedEvent, frozen=True, tag="part"):
    part: Part


class ToolStatus(_ReplyScopedEvent, frozen=True, tag="tool.status"):
    call: str
    label: str
    state: CallState


class WorkflowStatus(_ReplyScopedEvent, frozen=True, tag="workflow.status"):
    call: str
    label: str
    state: CallState


class ReplyCompleted(_ReplyScopedEvent, frozen=True, tag="reply.completed"):
    text: str
    parts: tuple[Part, ...] = ()
    """The parts from this reply's `part` events."""
    speaking: bool = False


class ReplyStopped(_ReplyScopedEvent, frozen=True, tag="reply.stopped"):
    text: str
    parts: tuple[Part, ...] = ()


class ReplySuperseded(_ReplyScopedEvent, frozen=True, tag="reply.superseded"):
    retracted: bool = False
    """Its text was the model's reasoning. Otherwise a merge or a crash superseded it."""


class ReplyFailed(_ReplyScopedEvent, frozen=True, tag="reply.failed"):
    code: str
    message: str


TurnEnding = ReplyCompleted | ReplyStopped | ReplyFailed
ReplyEnding = TurnEnding | ReplySuperseded
Event = (
    MessageAccepted
    | MessageEdited
    | MessagePosted
    | Transcribed
    | NoticeGiven
    | ReplyStarted
    | TextDelta
    | ReplySnapshot
    | AudioDelta
    | AudioEnded
    | PartAdded
    | ToolStatus
    | WorkflowStatus
    | ReplyEnding
)


def build_reply_id(conversation_id: str, turn: int, attempt: int) -> str:
    return f"{conversation_id}-{turn}-{attempt}"
