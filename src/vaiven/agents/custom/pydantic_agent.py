"""Adapts a Pydantic AI agent: streams its text, and reports its tools' status."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from pydantic_ai import AgentRunResultEvent
from pydantic_ai import messages as ai
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt

from vaiven.agents.custom.turn import HistoryMessage, Turn
from vaiven.agents.tools.base import Attachment, serialize_value
from vaiven.core.records import generate_id
from vaiven.core.settings.tools import DEFAULT_LABEL


def is_pydantic_agent(target: object) -> bool:
    return isinstance(target, AbstractAgent)


def wrap_pydantic_agent(agent: Any, labels: Mapping[str, str]) -> Callable[[Turn], Awaitable[None]]:
    async def generate_reply(turn: Turn) -> None:
        await run_pydantic_ai(agent, turn, deps=turn, labels=labels)

    return generate_reply


async def run_pydantic_ai(
    agent: AbstractAgent[Any, Any],
    turn: Turn,
    *,
    labels: Mapping[str, str] | None = None,
    **options: Any,
) -> None:
    """Answer a turn with a Pydantic AI agent. `options`, such as `deps`, go to its run."""
    relay = _EventRelay(turn, labels or {})
    # Given a history, Pydantic AI assumes that it already contains the system prompt.
    capabilities = [ReinjectSystemPrompt(), *options.pop("capabilities", ())]
    async with agent.run_stream_events(
        _build_user_content(turn.text, turn.files),
        message_history=[_to_model_message(message) for message in turn.history],
        capabilities=capabilities,
        **{"instructions": turn.instructions, **options},
    ) as events:
        async for event in events:
            await relay.handle_event(event)


class _EventRelay:
    def __init__(self, turn: Turn, labels: Mapping[str, str]) -> None:
        self._turn, self._labels = turn, labels
        self._calls: dict[str, tuple[str, str]] = {}
        self._first_text = ""
        """The first text written since the last tool call, if any."""

    async def handle_event(self, event: object) -> None:
        match event:
            case ai.PartStartEvent(part=ai.TextPart(content=text)):
                self._write_text(text)
            case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
                self._write_text(text)
            case ai.PartStartEvent(part=ai.FilePart(content=content)):
                await self._turn.send(Attachment("file", content.data))
            case ai.FunctionToolCallEvent(part=call):
                self._turn.write("\n\n" * bool(self._first_text))
                self._first_text = ""
                self._turn.register_tool_name(call.tool_name)
                # Some providers put the tool's name in the call's id.
                status_fields = (generate_id(), self._labels.get(call.tool_name, DEFAULT_LABEL))
                self._calls[call.tool_call_id] = status_fields
                await self._turn.report(*status_fields, "running")
            case ai.FunctionToolResultEvent(part=result) if result.tool_call_id in self._calls:
                succeeded = isinstance(result, ai.ToolReturnPart) and result.outcome == "success"
                status_fields = self._calls.pop(result.tool_call_id)
                await self._turn.report(*status_fields, "done" if succeeded else "failed")
            case AgentRunResultEvent(result=run) if not self._first_text:
                if not isinstance(run.output, ai.BinaryContent):
                    self._write_text(serialize_value(run.output))

    def _write_text(self, text: str) -> None:
        text = text if self._first_text else text.lstrip()
        self._first_text = self._first_text or text
        self._turn.write(text)


def _build_user_content(text: str, files: Sequence[Attachment]) -> str | list[ai.UserContent]:
    media = [ai.BinaryContent(file.data, media_type=file.media_type) for file in files]
    return [*media, *filter(None, [text])] if media else text


def _to_model_message(message: HistoryMessage) -> ai.ModelMessage:
    if message.role == "user":
        return ai.ModelRequest(
            [ai.UserPromptPart(_build_user_content(message.text, message.files))]
        )
    return ai.ModelResponse([ai.TextPart(message.text)])
