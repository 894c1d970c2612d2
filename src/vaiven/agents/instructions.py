"""Builds the system prompt: the operator's instructions, then lines derived from the settings."""

from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from vaiven.agents.attempt import AttemptContext
from vaiven.agents.tools.base import Tool
from vaiven.core.settings.templates import is_template, render_template

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def build_instructions(attempt: AttemptContext, *extra_lines: str) -> str:
    """Build the system prompt for a model that replies to the user."""
    instructions = attempt.settings.instructions
    if is_template(instructions):
        instructions = render_template(instructions, attempt.identity)
    if (language := attempt.settings.output.language) == "auto":
        language_instruction = "Answer in the language that the user writes in."
    else:
        language_instruction = f'Always answer in the language whose BCP 47 tag is "{language}".'
    lines = [
        instructions.strip(),
        attempt.history.instructions,
        *extra_lines,
        format_date_instruction(attempt),
        language_instruction,
    ]
    return "\n".join(filter(None, lines))


def format_date_instruction(attempt: AttemptContext) -> str:
    # Omit the time of day, which would invalidate the providers' prompt caches.
    zone = attempt.settings.timezone
    date = datetime.fromtimestamp(attempt.clock(), ZoneInfo(zone)).date()
    return f"Today is {_WEEKDAYS[date.weekday()]}, {date} ({zone})."


def build_tool_instructions(
    attempt: AttemptContext, tools: Mapping[str, Tool], is_complete: bool
) -> list[str]:
    output, lines = attempt.settings.output, []
    visible_by_kind = {"tool": output.show_tool_status, "workflow": output.show_workflow_status}
    if not all(visible_by_kind[tool.kind] for tool in tools.values()):
        lines.append("Use your tools silently: never name them or say that you are using them.")
    if not is_complete:
        lines.append("Some of your tools are out of order. If you need one, say so; do not guess.")
    return lines
