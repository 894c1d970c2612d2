"""The seam between an agent and a chat model: a prompt goes in, pieces of a reply come out."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from vaiven.core.abilities import Abilities
from vaiven.core.formats import Format
from vaiven.core.parts import Notice

if TYPE_CHECKING:
    from vaiven.models.thinking import ReasoningMode


@dataclass(frozen=True, slots=True)
class Media:
    """A file's bytes: given to a model in a format that it takes, or made by a model or a tool."""

    data: bytes = field(repr=False)
    format: Format
    name: str
    transcript: str | None = None


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, which may be malformed."""
    replay: str | None = None
    """What the adapter needs to send this call back in a later request, such as a signature."""


class VolatileText(str):
    """Text that later turns omit, such as retrieved passages. A cached prefix ends before it."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class UserEntry:
    content: tuple[str | Media, ...]


@dataclass(frozen=True, slots=True)
class AssistantEntry:
    text: str


@dataclass(frozen=True, slots=True)
class ToolRound:
    """Calls made together, each with its result, so that no call can be sent without one."""

    results: tuple[tuple[ToolCall, str], ...]
    text: str = ""
    """What the model wrote before it made the calls."""


type Entry = UserEntry | AssistantEntry | ToolRound


@dataclass(frozen=True, slots=True)
class Prompt:
    instructions: str
    entries: tuple[Entry, ...]
    """Starts with a user entry; two user entries are never adjacent, but one may follow a round."""
    tools: tuple[ToolSpec, ...] = ()
    may_call_tools: bool = True
    """False on the last round: the tools stay declared, but the model must answer."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    """For the operator only."""

    text: str


@dataclass(frozen=True, slots=True)
class Retraction:
    """All the text of this reply so far was reasoning, and must be withdrawn."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its prompt cache."""


type Piece = str | Reasoning | Retraction | ToolCall | Media | Usage | Notice
"""A `str` is visible text. Calls and media come whole. A notice is for the person."""


class ChatModel(Protocol):
    reasoning_mode: ReasoningMode

    async def abilities(self, refresh: bool = False) -> Abilities:
        """From the settings, then its server, then its vendor's usual. Cached; never raises.

        With `refresh`, a server that has never answered is probed again first, briefly.
        """

    def status(self) -> Notice | None:
        """What a person should know before writing, such as a download in progress."""

    async def start(self) -> None:
        """Begin any slow preparation in the background, and return at once."""

    def stream(self, prompt: Prompt) -> AsyncGenerator[Piece]:
        """One request, with no retry. Closing or cancelling it closes the request upstream.

        Raises `ServiceError` with one of the codes `model_unavailable`, `model_timeout`,
        `model_rate_limited`, `model_cut_off`, `model_invalid_output`, `model_refused`,
        `message_filtered`, `context_too_long` and `media_rejected`.
        """

    async def close(self) -> None: ...


def list_media(prompt: Prompt) -> list[Media]:
    user_entries = (entry for entry in prompt.entries if isinstance(entry, UserEntry))
    return [item for entry in user_entries for item in entry.content if isinstance(item, Media)]


def has_media(prompt: Prompt) -> bool:
    return bool(list_media(prompt))
