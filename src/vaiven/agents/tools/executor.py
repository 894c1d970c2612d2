"""Runs tool calls at most once: each is recorded before it runs, and outlives a merge or a stop."""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence

from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tools.arguments import parse_json, validate_arguments
from vaiven.agents.tools.base import (
    Tool,
    ToolError,
    ToolResult,
    ToolUnreachableError,
    run_isolated,
    serialize_value,
)
from vaiven.agents.tools.files import exclude_duplicate_parts, store_output_part
from vaiven.core import turns
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.events import CallState, Event, ToolStatus, WorkflowStatus
from vaiven.core.parts import Part, is_file, sanitize_text
from vaiven.core.records import CallRecord, generate_id
from vaiven.models.base import ToolCall
from vaiven.output.visibility import is_visible
from vaiven.store import calls
from vaiven.store.reply_lifecycle import (
    append_late_parts,
    apply_turn_event,
)
from vaiven.store.transaction import ConversationTransaction
from vaiven.tasks import await_shielded, log_failure

logger = logging.getLogger(__name__)

MAX_RESULT_CHARACTERS = 1_000_000
CALLER_SEPARATOR = "/"
"""Separates a workflow's call id from a step name in `CallRecord.caller`."""
_PREVIOUS_RESULT_LABEL = (
    "[Not run again: this call was already made in this turn. This is its earlier result, which "
    "later calls may have outdated.]\n"
)


async def call_tool(
    writer: ReplyWriter,
    tool: Tool | None,
    tool_call: ToolCall,
    position: tuple[int, int],
    caller: str = "",
    parent_call: str | None = None,
    repeatable: bool = False,
    completed_steps: Collection[str] = (),
) -> CallRecord:
    """Run `tool_call` at `position`, a (round, index) pair. `tool` is None for an unknown name.

    A call that repeats one of an earlier attempt returns that record, unless it is `repeatable` or
    read-only. The earlier calls of a flow's `completed_steps` never match.
    """
    turn_calls = writer.context.history.current.calls
    record = CallRecord(
        writer.context.conversation.id,
        generate_id(),
        writer.turn,
        writer.context.number,
        *position,
        caller,
        sanitize_text(tool_call.name),
        sanitize_text(tool_call.arguments),
        sanitize_text(tool_call.id),
        tool_call.replay,
        "running",
        "",
        (),
        writer.store.clock(),
    )
    reusable_calls = [
        call
        for call in turn_calls
        if call.caller.rpartition(CALLER_SEPARATOR)[2] not in completed_steps
    ]
    # Append now, so that the history is in request order, not completion order.
    turn_calls.append(record)
    runs_again = repeatable or (tool is not None and tool.read_only)
    if not runs_again and (previous_call := _find_previous_call(record, reusable_calls)):
        record.state = previous_call.state
        record.result = _PREVIOUS_RESULT_LABEL + previous_call.result
        return previous_call
    await await_shielded(
        writer.background_tasks.start(_execute_call(writer, tool, record, parent_call))
    )
    return record


async def emit_earlier_calls(writer: ReplyWriter, tools: Mapping[str, Tool]) -> None:
    """Emit the turn's earlier tool statuses and parts, which were withdrawn with their attempt."""
    events = [
        event
        for record in writer.context.history.current.calls
        for event in _build_completion_events(writer, tools.get(record.tool), record)
    ]
    await writer.emit_events(*events)


async def _execute_call(
    writer: ReplyWriter, tool: Tool | None, record: CallRecord, parent_call: str | None
) -> None:
    def record_start(transaction: ConversationTransaction) -> None:
        if record.id in transaction.record.state.calls:
            return  # A previous try committed, but its acknowledgement was lost.
        apply_turn_event(
            transaction, turns.CallStarted(record.turn, record.attempt, record.id, parent_call)
        )
        calls.insert_call(transaction.connection, record)
        writer.log_events(transaction, *_build_status_events(writer, tool, record, "running"))

    def record_end(transaction: ConversationTransaction) -> None:
        if record.id not in transaction.record.state.calls:
            return  # Already committed, or another server marked the call as unknown.
        writer.log_events(transaction, *_build_completion_events(writer, tool, record))
        if not transaction.record.state.is_open(record.turn):
            # The turn was stopped, so no later attempt will report this outcome.
            for status in _build_final_status(writer, tool, record):
                if is_visible(status, writer.context.settings.output):
                    transaction.emit_event(status)
        transaction.retain_files(record.turn, record.parts)
        outcome = {name: getattr(record, name) for name in ("state", "result", "parts")}
        calls.update_calls(
            transaction.connection,
            record.conversation,
            [record.id],
            ended_at=transaction.now,
            **outcome,
        )
        append_late_parts(transaction, record.turn, record.parts)
        apply_turn_event(transaction, turns.CallEnded(record.id))

    await writer.run_transaction(record_start)
    try:
        result = await _invoke_tool(writer, tool, record)
        record.state, text = "done", await _store_output(writer, record, result)
    except (ToolError, Refused, ServiceError) as error:
        record.state = "unreached" if isinstance(error, ToolUnreachableError) else "failed"
        text = f"Error: {getattr(error, 'message', error)}"
        if tool:  # Omit the cause, which may quote a user. The console shows it.
            logger.warning("A call of tool %s ended as %s", record.tool, record.state)
    except Exception as error:
        # The exception's text may contain a URL or a key, which the model could repeat.
        log_failure(f"Tool {record.tool} failed", error)
        record.state, text = "failed", f"Error: the tool failed with {type(error).__name__}."
    record.result = sanitize_text(text[:MAX_RESULT_CHARACTERS])
    if len(text) > MAX_RESULT_CHARACTERS:
        record.result += f"\n[Cut here; the result had {len(text):,} characters.]"
    await writer.run_transaction(record_end)


async def _invoke_tool(writer: ReplyWriter, tool: Tool | None, record: CallRecord) -> ToolResult:
    if tool is None:
        raise ToolUnreachableError(f"there is no tool named {record.tool}.")
    arguments = validate_arguments(record.arguments, tool.spec.parameters)
    try:
        async with asyncio.timeout(tool.timeout_seconds) as timeout:
            if tool.kind == "workflow":
                return await run_isolated(tool.run(arguments, writer, record.id))
            return await run_isolated(tool.run(arguments, writer.context, record.id))
    except TimeoutError:
        if not timeout.expired():
            raise
        cause = f"no answer within {tool.timeout_seconds:g} seconds. It may still take effect."
        raise ToolError(cause) from None


def _find_previous_call(record: CallRecord, calls: Sequence[CallRecord]) -> CallRecord | None:
    """Return the latest of `calls` that an earlier attempt made with the same arguments."""
    arguments = parse_json(record.arguments)
    for call in reversed(calls):
        is_candidate = call.attempt < record.attempt and call.state != "unreached"
        if is_candidate and call.tool == record.tool and parse_json(call.arguments) == arguments:
            return call
    return None


async def _store_output(writer: ReplyWriter, record: CallRecord, result: ToolResult) -> str:
    """Store `result.for_person` in `record.parts`, and return the text for the model."""
    text = serialize_value(result.for_model)
    try:
        parts = tuple([await store_output_part(writer.context, item) for item in result.for_person])
    except (OSError, Refused) as error:
        log_failure(f"The output of tool {record.tool} could not be stored", error)
        return f"{text}\n[The tool ran, but its output for the user could not be sent.]".strip()
    # A read-only call that runs again must not put the same output in the reply twice.
    previous_call = _find_previous_call(record, writer.context.history.current.calls)
    sent_parts = previous_call.parts if previous_call else ()
    record.parts = await exclude_duplicate_parts(
        writer.store.database, record.conversation, parts, sent_parts
    )
    return text or _describe_sent_parts(parts)


def _describe_sent_parts(parts: tuple[Part, ...]) -> str:
    names = [part.name if is_file(part) else part.text for part in parts]
    return f"The user has been given: {', '.join(names)}" if names else "Done."


def _build_status_events(
    writer: ReplyWriter, tool: Tool | None, record: CallRecord, state: CallState
) -> list[Event]:
    # A workflow's internal tool calls are hidden: only its step labels are shown.
    if (
        tool is None
        or not tool.label
        or (CALLER_SEPARATOR in record.caller and tool.kind == "tool")
    ):
        return []
    status_class = WorkflowStatus if tool.kind == "workflow" else ToolStatus
    return [status_class(writer.turn, writer.reply_id, record.id, tool.label, state)]


def _build_final_status(writer: ReplyWriter, tool: Tool | None, record: CallRecord) -> list[Event]:
    return _build_status_events(
        writer, tool, record, "done" if record.state == "done" else "failed"
    )


def _build_completion_events(
    writer: ReplyWriter, tool: Tool | None, record: CallRecord
) -> list[Event]:
    return [
        *_build_final_status(writer, tool, record),
        *map(writer.build_part_event, record.parts),
    ]
