"""Runs a graph of steps. It was validated at load time, so every path ends at an answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from vaiven.agents.instructions import (
    build_instructions,
    build_tool_instructions,
    format_date_instruction,
)
from vaiven.agents.model_request import ModelRequest, NamedModel
from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tool_loop import run_tool_loop
from vaiven.agents.tools.arguments import parse_json
from vaiven.agents.tools.base import Tool, ToolError, serialize_value
from vaiven.agents.tools.executor import CALLER_SEPARATOR, call_tool
from vaiven.agents.tools.toolset import Toolset
from vaiven.attachments.resolver import ExtractedFile
from vaiven.core.errors import ServiceError, StaleAttemptError
from vaiven.core.events import CallState, WorkflowStatus
from vaiven.core.parts import Message, Notice, Part, Text, is_voice
from vaiven.core.records import generate_id
from vaiven.core.settings.flows import StepSettings
from vaiven.core.settings.templates import (
    evaluate_expression,
    format_value,
    render_structure,
    render_template,
)
from vaiven.core.trace import StepTrace
from vaiven.models.base import ToolCall
from vaiven.prompts.history import History
from vaiven.tasks import log_failure

_TOO_LATE = Notice(
    "message_too_late", "Your last message came too late to change this. Send it again if needed."
)


@dataclass(frozen=True)
class Step:
    name: str
    settings: StepSettings
    models: Sequence[NamedModel]
    toolset: Toolset


@dataclass(frozen=True)
class Graph:
    key: str
    """The graph's key path in the settings."""
    steps: Mapping[str, Step]
    start: str
    receives_files: bool


class StepFailed(Exception):
    def __init__(self, step: str, cause: Exception) -> None:
        super().__init__(step)
        self.step, self.cause = step, cause


@dataclass
class GraphRun:
    graph: Graph
    writer: ReplyWriter
    parent_call: str | None = None
    """The workflow's call id. None for a FlowAgent, whose answer goes to the user."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    knowledge: Sequence[ExtractedFile] = ()
    _outputs: dict[str, Any] = field(default_factory=dict)
    _caveats: list[str] = field(default_factory=list)

    async def run_to_completion(self) -> Any:
        """Run the graph and return the answer step's output, or raise `StepFailed`."""
        step = self.graph.steps[self.graph.start]
        while (next_step := await self._run_step(step)) is not None:
            step = self.graph.steps[next_step]
        return self._outputs[step.name]

    async def _run_step(self, step: Step) -> str | None:
        """Run `step` and return the next step's name, or None after the answer."""
        writer, settings, call_id = self.writer, step.settings, generate_id()
        step_trace = StepTrace(f"{self.graph.key}.steps.{step.name}", "running")
        writer.trace.steps.append(step_trace)

        async def report_status(state: CallState) -> None:
            step_trace.state = state
            await writer.emit_events(
                WorkflowStatus(writer.turn, writer.reply_id, call_id, settings.label, state)
            )

        await report_status("running")
        try:
            output = self._outputs[step.name] = await self._compute_output(step)
        except StaleAttemptError:
            raise
        except Exception as error:
            log_failure(f"{step_trace.step} failed", error)
            await report_status("failed")
            has_streamed_text = self.parent_call is None and writer.has_text
            if settings.on_error is None or has_streamed_text:
                raise StepFailed(step.name, error) from error
            self._outputs[step.name] = {"error": format_error_for_model(error)}
            return settings.on_error
        await report_status("done")
        return str(output) if settings.type == "condition" else settings.next

    async def _compute_output(self, step: Step) -> Any:
        settings, values = step.settings, self._build_template_values()
        if settings.type == "condition":
            matching_routes = (
                route.next for route in settings.routes if evaluate_expression(route.when, values)
            )
            return next(matching_routes, settings.otherwise)
        if settings.type == "tool":
            return await self._run_tool_step(
                step, serialize_value(render_structure(settings.arguments, values))
            )
        if settings.type == "model":
            return await self._run_model_step(step, values)
        text = render_template(settings.text, values)
        if self._is_user_facing(step):
            self.writer.write_text(text)
            if self._caveats:  # A model would explain this. The notice names no call.
                await self.writer.send_notice(_TOO_LATE)
        return text

    async def _run_tool_step(self, step: Step, arguments: str) -> Any:
        caller, tool = self._build_caller(step), await _resolve_step_tool(step)
        repeatable = step.settings.repeatable or tool.read_only
        step_calls = [
            call
            for call in self.writer.context.history.current.calls
            if (call.caller, call.tool) == (caller, tool.spec.name) and call.state != "unreached"
        ]
        # An unchanged step keeps its result, so that the flow takes the route that it took before.
        # A merged message may change the arguments, and that must not charge a card again.
        if repeatable:
            step_calls = [
                call
                for call in step_calls
                if call.state == "done" and parse_json(call.arguments) == parse_json(arguments)
            ]
        if not step_calls:
            request = ToolCall(generate_id(), tool.spec.name, arguments)
            position, completed_steps = (len(self._outputs), 0), self._outputs.keys()
            record = await call_tool(
                self.writer,
                tool,
                request,
                position,
                caller,
                self.parent_call,
                repeatable,
                completed_steps,
            )
        elif parse_json((record := step_calls[0]).arguments) != parse_json(arguments):
            self._caveats.append(
                f'The step "{step.name}" ran before the user\'s latest message and was not run '
                f"again. Its result is for these arguments (data): {record.arguments}"
            )
        if record.state != "done":
            raise ToolError(record.result.removeprefix("Error: "))
        return _parse_tool_result(record.result)

    async def _run_model_step(self, step: Step, values: Mapping[str, Any]) -> Any:
        writer, settings, is_user_facing = self.writer, step.settings, self._is_user_facing(step)
        tools = await step.toolset.load_tools()
        lines = [render_template(settings.instructions, values).strip(), *self._caveats]
        lines += step.toolset.server_instructions
        if is_user_facing:
            lines += build_tool_instructions(writer.context, tools, step.toolset.is_complete)
            instructions = build_instructions(writer.context, *lines)
        else:
            instructions = "\n".join(
                filter(
                    None,
                    [
                        *lines,
                        format_date_instruction(writer.context),
                        _build_format_instruction(settings),
                    ],
                )
            )
        history = self._build_history(render_template(settings.prompt, values))
        knowledge = self.knowledge if is_user_facing else ()
        caller = self._build_caller(step)
        text = await run_tool_loop(
            writer,
            ModelRequest(
                step.models,
                instructions,
                knowledge,
                tools,
                caller,
                is_user_facing,
                history,
                self.parent_call,
            ),
        )
        if settings.choices:
            return _parse_choice(text, settings.choices)
        return _parse_json_object(text) if settings.returns == "json" else text.strip()

    def _build_history(self, prompt: str) -> History:
        """Build a step's history: the conversation in a FlowAgent, only `prompt` in a workflow."""
        full_history = self.writer.context.history
        current = full_history.current

        def build_user_message(*parts: Part) -> Message:
            return Message("", "user", current.number, parts, 0)

        if self.parent_call is None:
            user_messages = (
                [*current.user_messages, build_user_message(Text(prompt))]
                if prompt
                else current.user_messages
            )
            return replace(full_history, current=replace(current, user_messages=user_messages))
        if not self.graph.receives_files:
            return History(
                [], replace(current, user_messages=[build_user_message(Text(prompt))]), {}, True
            )
        earlier_files = (part for turn in full_history.earlier for part in turn.files)
        voice_file_ids = {part.id for part in earlier_files if is_voice(part)}
        files = {key: file for key, file in full_history.files.items() if key not in voice_file_ids}
        message = build_user_message(*current.files, Text(prompt))
        return History([], replace(current, user_messages=[message]), files, True)

    def _build_template_values(self) -> dict[str, Any]:
        current = self.writer.context.history.current
        files = [
            {"id": part.id, "name": part.name, "type": part.type, "format": part.format}
            for part in current.files
        ]
        turn_values = {"message": current.question, "files": files, "inputs": dict(self.inputs)}
        return {**self.writer.context.identity, **turn_values, "steps": self._outputs}

    def _build_caller(self, step: Step) -> str:
        return f"{self.parent_call}{CALLER_SEPARATOR}{step.name}" if self.parent_call else step.name

    def _is_user_facing(self, step: Step) -> bool:
        return step.settings.answer and self.parent_call is None


def format_error_for_model(error: Exception) -> str:
    if isinstance(error, ToolError):
        return str(error)
    return error.message if isinstance(error, ServiceError) else type(error).__name__


async def _resolve_step_tool(step: Step) -> Tool:
    name, _, member = (step.settings.tool or "").partition(".")
    tools = await step.toolset.load_tools()
    if not member:
        return tools[name]
    if tool := (step.toolset.servers[0].tools or {}).get(member):
        return tool
    raise ToolError(f"the service is down, or has no tool named {member}.")


def _build_format_instruction(settings: StepSettings) -> str:
    if settings.choices:
        return f"Answer with exactly one of these, and nothing else: {', '.join(settings.choices)}"
    return "Answer with one JSON object and nothing else." * (settings.returns == "json")


def _parse_choice(text: str, choices: Sequence[str]) -> str:
    """Return the one choice in `text`, ignoring case and punctuation, or "" if not exactly one."""
    longest_first = sorted(choices, key=len, reverse=True)
    pattern = "|".join(f"({re.escape(choice)})" for choice in longest_first)
    matches = re.finditer(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", text, re.IGNORECASE)
    matched_choices = {longest_first[(match.lastindex or 1) - 1] for match in matches}
    return matched_choices.pop() if len(matched_choices) == 1 else ""


def _parse_json_object(text: str) -> Any:
    try:
        return msgspec.json.decode(text[text.index("{") : text.rindex("}") + 1])
    except ValueError, RecursionError:
        cause = "The model did not answer in the form that was asked for."
        raise ServiceError("model_malformed", cause) from None


def _parse_tool_result(result: str) -> Any:
    """Decode `result` as JSON, unless that would alter a scalar such as 1.50."""
    value = parse_json(result)
    return value if isinstance(value, dict | list) or format_value(value) == result else result
