"""Request and response schemas of the native API."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from vaiven.core.events import ToolStatus, WorkflowStatus
from vaiven.core.formats import FileType
from vaiven.core.parts import Message, Notice

Id = Annotated[str, Meta(min_length=1, max_length=200)]
Variables = Annotated[dict[Id, Annotated[str, Meta(max_length=10_000)]], Meta(max_length=100)]
Limit = Annotated[int, Meta(ge=1, le=500)]


class Identity(Struct, forbid_unknown_fields=True):
    """Only an API key may set these. Tools receive both; instructions can use the variables."""

    user: Id | None = None
    variables: Variables = {}


class NewMessage(Struct, forbid_unknown_fields=True):
    id: Id | None = None
    text: str | None = None
    files: Annotated[list[Id], Meta(max_length=100)] | None = None
    voice: Id | None = None


class Feedback(Struct, forbid_unknown_fields=True):
    feedback: Literal["positive", "negative"] | None


class StopRequest(Struct, forbid_unknown_fields=True):
    turn: Annotated[int, Meta(ge=1)] | None = None
    """Stop only if this turn is the running one, so that a repeated request does nothing."""


class ConversationsQuery(Struct, forbid_unknown_fields=True):
    before: float | None = None
    limit: Limit = 50
    user: Id | None = None


class MessagesQuery(Struct):
    before: Annotated[str, Meta(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$")] | None = None
    limit: Limit = 100
    html: bool = False


class EventsQuery(Struct):
    html: bool = False


class HtmlDelta(Struct, tag="html.delta"):
    """With `html=true`, in place of text: keep the reply's first `keep` characters of HTML and
    add `html`. The first `closed` then stay as they are, unless the last patch corrects them."""

    turn: int
    reply: str
    keep: int
    html: str
    closed: int


class AttachmentRules(Struct):
    mode: Literal["off", "llm", "system", "auto"]
    max_count: int
    types: list[FileType]
    media_types: list[str]
    extensions: list[str]
    extension_types: dict[str, FileType]
    """The usual type of each extension. A file's bytes decide its real type."""


class PageDescription(Struct):
    title: str
    greeting: str
    starters: tuple[str, ...]
    privacy_notice: str
    accent: str


class AgentDescription(Struct):
    name: str
    voice: Literal["off", "speech_to_text", "audio_message"]
    attachments: AttachmentRules
    max_text_characters: int
    max_bytes: dict[FileType, int]
    send_mode: Literal["interruptible", "single_turn"]
    language: str
    speech: Literal["off", "always", "voice"]
    produces: list[str]
    show_tool_status: bool
    show_workflow_status: bool
    status: list[Notice]
    page: PageDescription
    visitor: str | None
    """The same for all of one visitor's tokens, to keep apart what a shared browser stores."""
    anonymous: bool
    """Whether the caller is a visitor with no `user`."""


class Token(Struct):
    token: str
    expires_at: float


class ConversationSummary(Struct):
    id: str
    title: str
    user: str | None
    created_at: float
    updated_at: float


class Conversations(Struct):
    conversations: list[ConversationSummary]
    before: float | None


class Sent(Struct):
    id: str
    turn: int


class Messages(Struct):
    """Oldest first. `before` fetches earlier ones; the stream goes on from `last_event_id`."""

    messages: list[Message]
    before: str | None
    last_event_id: str
    statuses: list[ToolStatus | WorkflowStatus]
    """The latest shown status of each call and step in the turns of `messages`."""
    html: dict[str, str] | UnsetType = UNSET
    """With `html=true`: each reply's text as sanitised HTML, by the message's id."""


class Upload(Struct):
    id: str
    type: FileType
    name: str
    media_type: str
    size: int
    status: Literal["reading", "ready", "failed"]
    progress: float | None
    extent: str
    notices: list[Notice]
    error: Notice | None


class Deleted(Struct):
    conversations: int


class Health(Struct):
    status: Literal["ok"] = "ok"


class Error(Struct):
    error: Notice
