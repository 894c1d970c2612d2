"""`[workflows.NAME]`, and the steps that workflows and FlowAgents are made of."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from vaiven.core.settings import templates
from vaiven.core.settings.base import Name, SettingsTable
from vaiven.core.settings.tools import (
    DEFAULT_LABEL,
    Label,
    build_key_error,
    reject_inapplicable_keys,
    reject_keys,
    require_name,
)

_TRANSITION_KEYS = {"next", "answer"}
_KEYS_BY_TYPE = {
    "model": {*_TRANSITION_KEYS, "model", "fallback_model", "instructions", "prompt", "tools"}
    | {"choices", "returns"},
    "tool": {*_TRANSITION_KEYS, "tool", "arguments", "repeatable"},
    "condition": {"routes", "otherwise"},
    "template": {*_TRANSITION_KEYS, "text"},
}
_REQUIRED_KEY_BY_TYPE = {
    "model": "model",
    "tool": "tool",
    "condition": "routes",
    "template": "text",
}


class RouteSettings(SettingsTable):
    when: str
    """An expression, such as `steps.order.total > 100`."""
    next: str
    """The next step if `when` is true."""


class StepSettings(SettingsTable):
    type: Literal["model", "tool", "condition", "template"]
    """What the step does."""
    label: Label = DEFAULT_LABEL
    """The only part of the step that a user sees, and only with `show_workflow_status`."""
    next: str | None = None
    """The step that follows."""
    answer: bool = False
    """This step is the last: its output is the workflow's result, or the FlowAgent's reply."""
    on_error: str | None = None
    """The step that follows if this one fails. Absent: the whole flow fails."""
    model: str | None = None
    """For `model`: an entry of `[models]`."""
    fallback_model: str | None = None
    """For `model`: takes over when `model` fails."""
    instructions: str = ""
    """For `model`: the system prompt, a template."""
    prompt: str = ""
    """For `model`: the user message, a template. In a FlowAgent it follows the user's own."""
    tools: tuple[str, ...] = ()
    """For `model`: the tools and workflows that it may call."""
    choices: tuple[str, ...] = ()
    """For `model`: the output is one of these, or empty if the model named none."""
    returns: Literal["text", "json"] = "text"
    """For `model`: with `json`, later steps can read the fields of the object that it writes."""
    tool: str | None = None
    """For `tool`: a tool, a workflow, or `SERVER.TOOL` for a tool of an MCP server."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """For `tool`: its arguments. Strings are templates."""
    repeatable: bool = False
    """For `tool` in a FlowAgent: run it again when a merged message changes its arguments."""
    routes: tuple[RouteSettings, ...] = ()
    """For `condition`: the first route whose `when` is true is taken."""
    otherwise: str | None = None
    """For `condition`: the next step if no route matches."""
    text: str = ""
    """For `template`: the output."""

    @property
    def outgoing_edges(self) -> list[tuple[str, str]]:
        """The outgoing edges, as (settings key, step name) pairs."""
        edges = [(key, getattr(self, key)) for key in ("next", "otherwise", "on_error")]
        return [(edge_key, target) for edge_key, target in edges if target is not None] + [
            ("routes", route.next) for route in self.routes
        ]

    @property
    def models(self) -> list[str]:
        return [name for name in (self.model, self.fallback_model) if name]

    @property
    def referenced_tools(self) -> list[str]:
        """The referenced entries of `[tools]` and `[workflows]`."""
        return [self.tool.partition(".")[0]] if self.tool else list(self.tools)

    @model_validator(mode="after")
    def _validate_type_keys(self) -> Self:
        reject_inapplicable_keys(self, self.type, _KEYS_BY_TYPE)
        if not getattr(self, _REQUIRED_KEY_BY_TYPE[self.type]):
            raise build_key_error(
                _REQUIRED_KEY_BY_TYPE[self.type],
                f'is missing; a step of type "{self.type}" needs it',
            )
        if self.type == "condition":
            if self.otherwise is None:
                advice = "is missing, so the step is a dead end when no route holds; name a step"
                raise build_key_error("otherwise", advice)
        elif self.answer:
            reject_keys(self, ["next"], "nothing follows the step with answer = true; remove one")
        elif self.next is None:
            raise build_key_error(
                "next", "is missing, so the step is a dead end; add it, or answer = true"
            )
        if self.choices:
            reject_keys(self, ["returns"], "does not go with choices; remove one")
        return self


def check_graph(
    steps: Mapping[str, StepSettings], start: str | None, scope: templates.Scope
) -> None:
    """Check that every path from `start` ends in an answer and references only earlier steps."""
    require_name("start", start, "step", steps)
    predecessors: dict[str, set[str]] = {name: set() for name in steps}
    for name, step in steps.items():
        for key, next_step in step.outgoing_edges:
            require_name(f"steps.{name}.{key}", next_step, "step", steps)
            predecessors[next_step].add(name)
    start_step = start or next(iter(steps))
    for name in sort_topologically(predecessors, "steps.{}"):
        if name != start_step and not predecessors[name]:
            advice = f'no step leads here, and the start is "{start_step}"; link it or remove it'
            raise build_key_error(f"steps.{name}", advice)
        predecessors[name] = predecessors[name].union(
            *(predecessors[predecessor] for predecessor in predecessors[name])
        )
        step_scope = {**scope, "steps": sorted(predecessors[name])}
        for key in ("instructions", "prompt", "arguments", "text"):
            templates.check_templates(f"steps.{name}.{key}", getattr(steps[name], key), step_scope)
        for route in steps[name].routes:
            templates.check_expression(f"steps.{name}.routes", route.when, step_scope)


def sort_topologically(predecessors: Mapping[str, set[str]], key_format: str) -> list[str]:
    try:
        return list(TopologicalSorter(predecessors).static_order())
    except CycleError as error:
        cycle = error.args[1]
        advice = f"these form a cycle: {' -> '.join(cycle)}; remove one of the links"
        raise build_key_error(key_format.format(cycle[0]), advice) from None


class WorkflowInput(SettingsTable):
    type: Literal["string", "integer", "number", "boolean", "array", "object"] = "string"
    """Its JSON type."""
    description: str = ""
    """Tells the model what to put in it."""
    choices: tuple[str | int, ...] = ()
    """The only values allowed."""
    items: Literal["string", "integer", "number", "boolean", "object"] = "string"
    """For an array: the type of its items."""
    required: bool = True
    """Whether the model must give it."""


class WorkflowSettings(SettingsTable):
    description: str = ""
    """Tells the model what the workflow is for."""
    label: Label = DEFAULT_LABEL
    """The workflow's status label, which a user sees only with `show_workflow_status`."""
    inputs: dict[Name, WorkflowInput] = Field(default_factory=dict)
    """What the model passes, each as a table or just its type."""
    attachments: bool = False
    """Pass the user's files to the model steps. Their models then limit what is accepted."""
    timeout_seconds: float = Field(120, gt=0)
    """The timeout of one run."""
    start: str | None = None
    """The first step. Absent: the first one written."""
    steps: dict[Name, StepSettings] = Field(min_length=1)

    @field_validator("inputs", mode="before")
    @classmethod
    def _expand_bare_types(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            name: {"type": definition} if isinstance(definition, str) else definition
            for name, definition in value.items()
        }

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        check_graph(self.steps, self.start, {**FLOW_SCOPE, "inputs": list(self.inputs)})
        for name, step in self.steps.items():
            if step.type == "model" and not step.prompt:
                raise build_key_error(
                    f"steps.{name}.prompt", "is missing; write what the model is asked"
                )
        return self


FLOW_SCOPE: templates.Scope = {**templates.IDENTITY_SCOPE, "message": None, "files": None}
