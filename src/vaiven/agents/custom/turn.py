"""The input and output API of a custom agent."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import to_json

from vaiven.agents.attempt import AttemptContext
from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tools.arguments import parse_json
from vaiven.agents.tools.base import Attachment, OutputContent, ToolError, ToolResult
from vaiven.agents.tools.executor import MAX_RESULT_CHARACTERS, call_tool
from vaiven.agents.tools.files import load_attachment, store_output_part
from vaiven.agents.user_code import call_function
from vaiven.core.events import CallState, ToolStatus, WorkflowStatus
from vaiven.core.parts import sanitize_text
from vaiven.core.records import CallRecord, generate_id
from vaiven.core.settings.tools import DEFAULT_LABEL
from vaiven.models.base import ToolCall, ToolSpec
from vaiven.tasks import await_shielded

StatusKind = Literal["tool", "workflow"]

_CALLER = "once"


@dataclass(frozen=True, slots=True)
class HistoryMessage:
    role: Literal["user", "assistant"]
    text: str
    """Includes transcripts, and the extracted text of files that the agent does not accept."""
    files: Sequence[Attachment] = ()


class Turn:
    """One attempt at one turn. Once it has been stopped or superseded, its output is dropped."""

    def __init__(
        self,
        writer: ReplyWriter,
        instructions: str,
        messages: Sequence[HistoryMessage],
        parent_call: str | None,
    ) -> None:
        record = writer.context.conversation
        self.conversation: str = record.id
        self.number: int = writer.turn
        self.attempt: int = writer.context.number
        self.id: str = f"{record.id}-{writer.turn}"
        """The same in every attempt, so a checkpointer can replace the message, not add it."""
        self.user: str | None = record.user
        self.variables: Mapping[str, str] = dict(record.variables)
        self.instructions: str = instructions
        self.history: Sequence[HistoryMessage] = messages[:-1]
        self.text: str = messages[-1].text
        self.files: Sequence[Attachment] = messages[-1].files
        self.ended = False
        self._writer, self._parent_call = writer, parent_call
        self._effect_tasks: dict[str, asyncio.Task[CallRecord]] = {}
        self._earlier_calls = {
            call_record.tool: call_record
            for call_record in writer.context.history.current.calls
            if call_record.caller == _CALLER
        }

    @property
    def done(self) -> dict[str, Any]:
        """The results of `once` calls in this turn's earlier attempts, by key."""
        return {
            key: parse_json(call_record.result)
            for key, call_record in self._earlier_calls.items()
            if call_record.state == "done"
        }

    @property
    def attachments(self) -> dict[str, str]:
        """The names of the files that the user has sent, by id, newest first."""
        return {file.id: file.name for file in self._writer.context.history.files.values()}

    async def attachment(self, id_or_name: str) -> Attachment:
        return await load_attachment(self._writer.context, id_or_name)

    def write(self, text: str) -> None:
        """Stream `text` to the user. Call it from the event loop."""
        if not self.ended:
            self._writer.write_text(text)

    async def send(self, part: OutputContent) -> None:
        """Send the user a file, or a text part separate from the reply's text."""
        if not self.ended:
            await self._writer.send_part(await store_output_part(self._writer.context, part))

    @asynccontextmanager
    async def status(
        self, label: str = DEFAULT_LABEL, kind: StatusKind = "tool"
    ) -> AsyncIterator[None]:
        """Report a block's status. The settings decide whether the user sees it."""
        call_id = generate_id()
        await self.report(call_id, label, "running", kind)
        try:
            yield
        except Exception:
            await self.report(call_id, label, "failed", kind)
            raise
        await self.report(call_id, label, "done", kind)

    async def report(
        self, call: str, label: str, state: CallState, kind: StatusKind = "tool"
    ) -> None:
        """Emit one status event. The user may see `call`, so it should be a random id."""
        writer, status_class = self._writer, WorkflowStatus if kind == "workflow" else ToolStatus
        await writer.emit_events(status_class(writer.turn, writer.reply_id, call, label, state))

    def register_tool_name(self, name: str) -> None:
        """While tool status is hidden, messaging apps get no sentence that contains `name`."""
        if name not in (names := self._writer.trace.tool_names):
            names.append(sanitize_text(name))

    async def once(
        self, key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Run a side effect at most once for this turn and key, and return its result as JSON data.

        It finishes even if this attempt is cancelled, and a later attempt gets the same result.
        Raises `ToolError` if it failed, or if a crash left its outcome unknown.
        """
        if (record := self._earlier_calls.get(key)) is None:
            if key not in self._effect_tasks:
                writer, spec = self._writer, ToolSpec(key, "", {})
                timeout_seconds = writer.context.settings.timeout_seconds
                effect = _SideEffectTool(spec, function, args, kwargs, timeout_seconds)
                tool_call = ToolCall(generate_id(), key, "{}")
                position = (len(self._effect_tasks), 0)
                coroutine = call_tool(
                    writer, effect, tool_call, position, _CALLER, self._parent_call
                )
                self._effect_tasks[key] = writer.background_tasks.start(coroutine)
            record = await await_shielded(self._effect_tasks[key])
        if record.state != "done":
            raise ToolError(record.result.removeprefix("Error: "))
        return parse_json(record.result)


@dataclass(frozen=True)
class _SideEffectTool:
    spec: ToolSpec
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(repr=False)
    timeout_seconds: float
    kind: Literal["tool"] = "tool"
    label: str = ""
    accepts_files: bool = False
    read_only: bool = False

    async def run(
        self, arguments: dict[str, Any], attempt: AttemptContext, call_id: str
    ) -> ToolResult:
        result = await call_function(self.function, *self.args, **self.kwargs)
        result_json = to_json(
            result, fallback=str, bytes_mode="base64", inf_nan_mode="null"
        ).decode()
        if len(result_json) > MAX_RESULT_CHARACTERS:
            raise ToolError("it ran, but its result is too large to keep.")
        return ToolResult(result_json)
