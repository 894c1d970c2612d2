"""Row types. Fields are in the order of their table's columns."""

import secrets
from typing import Literal, NamedTuple

from msgspec import Struct

from vaiven.core.parts import Message, Notice, Part, sanitize_text
from vaiven.core.turns import ConversationState

USER_PREFIX = "user:"
ANONYMOUS_PREFIX = "anonymous:"
ARCHIVE_SEPARATOR = "@"

MessageCursor = tuple[int, int]
"""A message's turn and position."""
END_CURSOR: MessageCursor = (2**31 - 1, 0)


def generate_id() -> str:
    return secrets.token_hex(12)


def build_owner(user: str) -> str:
    return USER_PREFIX + sanitize_text(str(user))


class ConversationRecord(Struct):
    id: str
    agent: str
    owner: str
    """`user:NAME` for a verified identity, `anonymous:ID`, or empty."""
    source: str
    own_variables: dict[str, str]
    token_variables: dict[str, str]
    """From the token of the visitor's latest message, so that a site can remove a variable."""
    title: str
    state: ConversationState
    version: int
    last_event: int
    draft: int
    """The number of the running reply's `reply.started` event, or 0."""
    node: str | None
    """The server that runs this conversation, or None while it is idle."""
    created_at: float
    updated_at: float
    channel: str | None = None
    """With `address`, the `Destination` of the messages that go through the outbox."""
    address: str | None = None

    @property
    def variables(self) -> dict[str, str]:
        return self.own_variables | self.token_variables

    @property
    def user(self) -> str | None:
        return self.owner.removeprefix(USER_PREFIX) if self.owner.startswith(USER_PREFIX) else None


class ExtractionSummary(Struct, frozen=True, omit_defaults=True):
    """The outcome of extracting a file. The text itself is in the blob store."""

    reader: str
    """A fingerprint of the readers' version and the settings that affect the text."""
    tokens: int = 0
    extent: str = ""
    language: str | None = None
    notices: tuple[Notice, ...] = ()
    error: Notice | None = None

    @property
    def is_complete(self) -> bool:
        """False if extracting the same bytes again might produce more text."""
        return not (self.error or self.is_provisional)

    @property
    def is_provisional(self) -> bool:
        """True if a service outage left part of the file unextracted."""
        outage_codes = ("description_failed", "transcription_failed", "read_interrupted")
        return any(notice.code in outage_codes for notice in self.notices)


class FileRecord(Struct):
    conversation: str
    id: str
    name: str
    format: str
    size: int
    digest: str
    created_at: float
    turn: int | None = None
    """The first turn that references it. An upload that is never sent is swept."""
    attached: int = 0
    """1 if the user sent it, as an attachment or as an audio message."""
    reading: ExtractionSummary | None = None
    rejected_by: tuple[str, ...] = ()
    """Models whose provider rejected this file."""

    @property
    def key(self) -> str:
        return f"{self.conversation}/{self.id}"

    def get_text_key(self, reader: str) -> str:
        return f"{self.key}.{reader}.txt"


class CallRecord(Struct):
    conversation: str
    id: str
    turn: int
    attempt: int
    round: int
    position: int
    caller: str
    """Empty for the agent's own model; otherwise the parent step or call."""
    tool: str
    arguments: str
    model_call_id: str
    replay: str | None
    state: Literal["running", "done", "failed", "unreached", "unknown"]
    """`unreached`: the call failed before any side effect, so it can be retried."""
    result: str
    parts: tuple[Part, ...]
    started_at: float
    ended_at: float | None = None


class KeyRecord(Struct, frozen=True):
    id: str
    agent: str
    created_at: float
    revoked_at: float | None
    name: str | None


class HistoryOverride(Struct, frozen=True, omit_defaults=True):
    history: tuple[Message, ...] = ()
    """Replaces the stored history. Its files are uploads to this conversation."""
    instructions: str = ""
    """Appended to the agent's instructions."""
    spoken: bool = True
    """False if the caller cannot receive speech."""


class MatchCandidate(NamedTuple):
    conversation_id: str
    turn: int
    reply: tuple[Part, ...]
