"""`[agents.NAME]`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from vaiven.core.settings import templates
from vaiven.core.settings.access import AccessSettings, PageSettings
from vaiven.core.settings.base import Name, SettingsTable
from vaiven.core.settings.channels import ChannelSettings
from vaiven.core.settings.flows import FLOW_SCOPE, StepSettings, check_graph
from vaiven.core.settings.input_output import InputSettings, OutputSettings
from vaiven.core.settings.tools import Code, Label, build_key_error, reject_keys

_KEYS_BY_STRATEGY = {
    "model": ("fallback_model", "tools"),
    "steps": ("start",),
    "function": ("restartable", "accepts", "context_tokens", "timeout_seconds", "labels"),
}


class AgentSettings(SettingsTable):
    model: str | None = None
    """The entry of `[models]` that answers. An agent has this, `steps` or `function`."""
    fallback_model: str | None = None
    """Takes over when `model` fails before its first token."""
    instructions: str = ""
    """The system prompt. It may use `{{ user }}` and `{{ variables.NAME }}`."""
    timezone: str = "UTC"
    """The zone of the date and weekday that the model is told, such as `Europe/Madrid`."""
    knowledge: tuple[str, ...] = ()
    """Files that the agent always knows, relative to the settings file."""
    tools: tuple[str, ...] = ()
    """The entries of `[tools]` and `[workflows]` that `model` may call."""
    max_tool_rounds: int = Field(8, ge=1, le=100)
    """Rounds of tool calls in one reply, after which the model must answer."""
    steps: dict[Name, StepSettings] = Field(default_factory=dict)
    """Makes it a FlowAgent: a graph of models, tools and conditions."""
    start: str | None = None
    """The first of the `steps`. Absent: the first one written."""
    function: Code | None = None
    """Your own agent, as `file.py:name` or `module:name`: an async function or a Pydantic AI
    agent."""
    restartable: bool = False
    """`function` may be cancelled and run again, so messages can merge into its turn."""
    accepts: tuple[Literal["image", "audio", "video", "document"], ...] = ()
    """The files that `function` takes as they are. It gets the others as text."""
    context_tokens: int = Field(32_000, ge=512)
    """How much history and file text `function` is given."""
    timeout_seconds: float = Field(300, gt=0)
    """The longest run of `function`."""
    labels: dict[str, Label] = Field(default_factory=dict)
    """Status labels for the tools of a Pydantic AI agent, by tool name."""
    input: InputSettings = Field(default_factory=InputSettings)
    output: OutputSettings = Field(default_factory=OutputSettings)
    access: AccessSettings = Field(default_factory=AccessSettings)
    page: PageSettings = Field(default_factory=PageSettings)
    channels: ChannelSettings = Field(default_factory=ChannelSettings)

    @property
    def models(self) -> list[str]:
        """The agent's own model names, excluding those of its workflows."""
        model_names = [name for name in (self.model, self.fallback_model) if name]
        return model_names + [name for step in self.steps.values() for name in step.models]

    @property
    def referenced_tools(self) -> list[str]:
        return [
            *self.tools,
            *(name for step in self.steps.values() for name in step.referenced_tools),
        ]

    @model_validator(mode="after")
    def _validate_strategy(self) -> Self:
        strategies = [strategy for strategy in _KEYS_BY_STRATEGY if getattr(self, strategy)]
        if not strategies:
            raise build_key_error("model", "is missing; add it, or steps, or function")
        if len(strategies) > 1:
            raise build_key_error(strategies[1], f"does not go with {strategies[0]}; remove one")
        for strategy in _KEYS_BY_STRATEGY.keys() - strategies:
            reject_keys(
                self, _KEYS_BY_STRATEGY[strategy], f"applies only to an agent with {strategy}"
            )
        templates.check_templates("instructions", self.instructions, templates.IDENTITY_SCOPE)
        if self.steps:
            check_graph(self.steps, self.start, FLOW_SCOPE)
        for name, step in self.steps.items():
            if step.answer and (step.tool or step.choices or step.returns != "text"):
                advice = "the user is answered by a template, or by a model that writes freely"
                raise build_key_error(f"steps.{name}.answer", advice)
        return self
