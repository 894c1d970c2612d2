"""The single filter between a turn's events and what any surface may send.

It runs before an event is logged, so hidden events leave no gap in the event ids. It runs again on
replay, so disabling status also hides events logged earlier. No event contains tool arguments, tool
results or reasoning.
"""

from vaiven.core.events import Event, ToolStatus, WorkflowStatus
from vaiven.core.settings.input_output import OutputSettings


def is_visible(event: Event, settings: OutputSettings) -> bool:
    if isinstance(event, ToolStatus):
        return settings.show_tool_status
    if isinstance(event, WorkflowStatus):
        return settings.show_workflow_status
    return True
