"""The schema. A change here needs a migration; a test compares the two."""

from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

from vaiven.core.events import Event
from vaiven.core.parts import Notice, Part
from vaiven.core.records import ExtractionSummary
from vaiven.core.trace import ReplyTrace
from vaiven.core.turns import ConversationState


class Json(TypeDecorator[Any]):
    """A typed value, stored as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, value_type: Any) -> None:
        super().__init__()
        self.value_type = value_type
        self.decode = msgspec.json.Decoder(value_type).decode

    @staticmethod
    def encode(value: Any) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return self.encode(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self.decode(value)


metadata = MetaData()


def build_required_column(name: str, column_type: Any = Text) -> Column[Any]:
    return Column(name, column_type, nullable=False)


def build_conversation_column(primary_key: bool = True) -> Column[str]:
    foreign_key = ForeignKey("conversations.id", ondelete="CASCADE")
    return Column("conversation", Text, foreign_key, primary_key=primary_key, nullable=False)


conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    build_required_column("agent"),
    build_required_column("owner"),
    build_required_column("source"),
    build_required_column("own_variables", Json(dict[str, str])),
    build_required_column("token_variables", Json(dict[str, str])),
    build_required_column("title"),
    build_required_column("state", Json(ConversationState)),
    build_required_column("version", Integer),
    build_required_column("last_event", Integer),
    build_required_column("draft", Integer),
    Column("node", Text),
    build_required_column("created_at", Double),
    build_required_column("updated_at", Double),
    Column("channel", Text),
    Column("address", Text),
    Index("conversations_by_owner", "agent", "owner"),
    Index("conversations_by_node", "node"),
    Index("conversations_by_time", "updated_at"),
)

events = Table(
    "events",
    metadata,
    build_conversation_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    build_required_column("event", Json(Event)),
)

messages = Table(
    "messages",
    metadata,
    build_conversation_column(),
    Column("turn", Integer, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    build_required_column("id"),
    build_required_column("role"),
    build_required_column("parts", Json(tuple[Part, ...])),
    build_required_column("created_at", Double),
    Column("status", Text),
    build_required_column("notices", Json(tuple[Notice, ...])),
    Column("feedback", Text),
    Column("details", Json(ReplyTrace)),
    Index("messages_by_id", "conversation", "role", "id", unique=True),
)

files = Table(
    "files",
    metadata,
    build_conversation_column(),
    Column("id", Text, primary_key=True),
    build_required_column("name"),
    build_required_column("format"),
    build_required_column("size", BigInteger),
    build_required_column("digest"),
    build_required_column("created_at", Double),
    Column("turn", Integer),
    build_required_column("attached", Integer),
    Column("reading", Json(ExtractionSummary)),
    build_required_column("rejected_by", Json(tuple[str, ...])),
    Index("files_by_digest", "digest"),
    Index("files_by_turn", "turn", "created_at"),
)

calls = Table(
    "calls",
    metadata,
    build_conversation_column(),
    Column("id", Text, primary_key=True),
    build_required_column("turn", Integer),
    build_required_column("attempt", Integer),
    build_required_column("round", Integer),
    build_required_column("position", Integer),
    build_required_column("caller"),
    build_required_column("tool"),
    build_required_column("arguments"),
    build_required_column("model_call_id"),
    Column("replay", Text),
    build_required_column("state"),
    build_required_column("result"),
    build_required_column("parts", Json(tuple[Part, ...])),
    build_required_column("started_at", Double),
    Column("ended_at", Double),
    Index("calls_by_turn", "conversation", "turn"),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    build_required_column("agent"),
    build_required_column("digest"),
    build_required_column("created_at", Double),
    Column("revoked_at", Double),
    Column("name", Text),
)

agents = Table(
    "agents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("fingerprint", Text),
    Column("removed_at", Double),
)

token_generations = Table(
    "token_generations",
    metadata,
    Column("user_digest", Text, primary_key=True),
    build_required_column("generation", Integer),
)

instructions = Table(
    "instructions",
    metadata,
    build_conversation_column(),
    Column("digest", Text, primary_key=True),
    build_required_column("text"),
)

secrets = Table(
    "secrets", metadata, Column("name", Text, primary_key=True), build_required_column("value")
)

# Deleted conversations whose files may still be in the blob store.
pending_deletions = Table(
    "pending_deletions", metadata, Column("conversation", Text, primary_key=True)
)

reasoning_first_models = Table(
    "reasoning_first_models", metadata, Column("fingerprint", Text, primary_key=True)
)

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("ends_at", BigInteger, primary_key=True, autoincrement=False),
    build_required_column("used", Integer),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    build_required_column("node"),
    build_required_column("ends_at", Double),
)
