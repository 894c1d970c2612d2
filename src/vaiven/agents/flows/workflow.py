"""A workflow, as the tool that a model calls."""

from typing import Any, Literal

from vaiven.agents.flows.graph import Graph, GraphRun, StepFailed, format_error_for_model
from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tools.base import ToolError, ToolResult
from vaiven.core.settings.flows import WorkflowInput, WorkflowSettings
from vaiven.models.base import ToolSpec


class Workflow:
    kind: Literal["workflow"] = "workflow"
    accepts_files = False
    read_only = False

    def __init__(self, name: str, settings: WorkflowSettings, graph: Graph) -> None:
        self.label, self.timeout_seconds = settings.label, settings.timeout_seconds
        self._graph = graph
        schema = {
            "type": "object",
            "properties": {
                key: _build_input_schema(workflow_input)
                for key, workflow_input in settings.inputs.items()
            },
            "required": [
                key for key, workflow_input in settings.inputs.items() if workflow_input.required
            ],
            "additionalProperties": False,
        }
        self.spec = ToolSpec(name, settings.description, schema)

    async def run(self, arguments: dict[str, Any], writer: ReplyWriter, call_id: str) -> ToolResult:
        try:
            return ToolResult(
                await GraphRun(self._graph, writer, call_id, arguments).run_to_completion()
            )
        except StepFailed as failure:
            cause = format_error_for_model(failure.cause)
            side_effect_note = "Any steps before it have taken effect."
            raise ToolError(
                f'the step "{failure.step}" failed: {cause} {side_effect_note}'
            ) from None


def _build_input_schema(workflow_input: WorkflowInput) -> dict[str, Any]:
    enum_schema = {"enum": list(workflow_input.choices)} if workflow_input.choices else {}
    description_schema = (
        {"description": workflow_input.description} if workflow_input.description else {}
    )
    if workflow_input.type == "array":
        return {
            "type": "array",
            "items": {"type": workflow_input.items, **enum_schema},
            **description_schema,
        }
    return {"type": workflow_input.type, **enum_schema, **description_schema}
