"""The interface between an agent and its tools."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic_core import to_json

from vaiven.models.base import ToolSpec

if TYPE_CHECKING:
    from vaiven.agents.attempt import AttemptContext
    from vaiven.agents.reply_writer import ReplyWriter


class ToolError(Exception):
    """The call failed. The text goes back to the model as its result."""


class ToolUnreachableError(ToolError):
    """The call never reached the tool, so a later attempt may retry it."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file from or for the user. An outgoing file's type is detected from its bytes."""

    name: str
    data: bytes = field(repr=False)
    media_type: str = ""


OutputContent = str | Attachment | Path
"""Output for the user: a text part, or a file of any type."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    for_model: Any = ""
    """Text, or any JSON-serializable value."""
    for_person: Sequence[OutputContent] = ()

    def __post_init__(self) -> None:
        if isinstance(self.for_person, OutputContent):
            object.__setattr__(self, "for_person", (self.for_person,))


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Trusted values passed to a tool outside its arguments, so that the model cannot set them."""

    user: str | None
    """The verified identity. None for an anonymous visitor."""
    variables: Mapping[str, str]
    conversation: str
    idempotency_key: str

    @classmethod
    def from_attempt(cls, attempt: AttemptContext, call_id: str) -> ToolContext:
        record = attempt.conversation
        return cls(record.user, dict(record.variables), record.id, call_id)


class _ToolProperties(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def label(self) -> str:
        """The status label, the only part of a call that a user sees. Empty hides the call."""

    @property
    def timeout_seconds(self) -> float | None: ...

    @property
    def accepts_files(self) -> bool: ...

    @property
    def read_only(self) -> bool:
        """Whether a call has no side effect, so that a later attempt may run it again."""


class ActionTool(_ToolProperties, Protocol):
    @property
    def kind(self) -> Literal["tool"]: ...

    async def run(
        self, arguments: dict[str, Any], attempt: AttemptContext, call_id: str
    ) -> ToolResult:
        """Run the call whose record has `call_id`. `attempt` may already have ended."""


class WorkflowTool(_ToolProperties, Protocol):
    @property
    def kind(self) -> Literal["workflow"]: ...

    async def run(self, arguments: dict[str, Any], writer: ReplyWriter, call_id: str) -> ToolResult:
        """Run the steps, which need `writer` to emit statuses and to record their own calls."""


type Tool = ActionTool | WorkflowTool


def serialize_value(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return to_json(value, fallback=str, bytes_mode="base64", inf_nan_mode="null").decode()


async def run_isolated[T](awaitable: Awaitable[T]) -> T:
    """Await custom code. A `SystemExit` or a stray cancellation becomes a `RuntimeError`."""
    try:
        return await awaitable
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError from error
