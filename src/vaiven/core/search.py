"""The results of searching, listing and inspecting conversations."""

from typing import Literal, NamedTuple

from msgspec import Struct

from vaiven.core.parts import Message
from vaiven.core.records import CallRecord, ConversationRecord, MessageCursor
from vaiven.core.trace import ReplyTrace

SearchFilter = Literal["all", "positive", "negative", "failed"]
SearchCursor = tuple[float, str]
"""A conversation's last activity and its id."""


class ConversationListing(NamedTuple):
    id: str
    owner: str
    source: str
    title: str
    updated_at: float
    message_count: int


class SearchResult(Struct):
    id: str
    title: str
    owner: str
    source: str
    updated_at: float
    user_name: str
    excerpt: str = ""
    match: str | None = None
    """The first message that contains the search text, as `ROLE:ID`."""
    messages: int = 0
    positive: int = 0
    negative: int = 0
    failed: int = 0


class Transcript(Struct):
    conversation: ConversationRecord
    messages: list[Message]
    details: dict[str, ReplyTrace]
    """By reply id."""
    calls: list[CallRecord]
    before: MessageCursor | None


def format_user_name(owner: str) -> str:
    """Return the name that the console displays and that a search matches."""
    kind, _, name = owner.partition(":")
    if kind == "anonymous":
        return f"Visitor {name[:6]}"
    return "Operator" if kind == "console" else name or kind or "API caller"
