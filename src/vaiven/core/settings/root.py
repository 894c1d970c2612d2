"""The whole of `vaiven.toml`, and the checks that span its tables."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import Field, model_validator

from vaiven.core.settings.agents import AgentSettings
from vaiven.core.settings.base import Name, SettingsTable
from vaiven.core.settings.flows import StepSettings, WorkflowSettings, sort_topologically
from vaiven.core.settings.models import ModelSettings
from vaiven.core.settings.server import LimitSettings, ServerSettings, StorageSettings
from vaiven.core.settings.tools import ToolSettings, build_key_error, require_name


class Settings(SettingsTable):
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    tools: dict[Name, ToolSettings] = Field(default_factory=dict)
    workflows: dict[Name, WorkflowSettings] = Field(default_factory=dict)
    agents: dict[Name, AgentSettings] = Field(min_length=1)
    server: ServerSettings = Field(default_factory=ServerSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    storage: StorageSettings = Field(default_factory=StorageSettings)

    @property
    def speech_services(self) -> list[str]:
        providers_without_speech = ("anthropic", "google")
        service_names = [
            name
            for name, model in self.models.items()
            if model.provider not in providers_without_speech
        ]
        return list(dict.fromkeys(["local", *service_names]))

    def list_reachable_tools(self, names: Iterable[str]) -> list[str]:
        """Return `names` and all tools and workflows that they reference, transitively."""
        reachable = list(dict.fromkeys(names))
        for name in reachable:
            steps = self.workflows[name].steps.values() if name in self.workflows else ()
            reachable += dict.fromkeys(
                tool_name
                for step in steps
                for tool_name in step.referenced_tools
                if tool_name not in reachable
            )
        return reachable

    def list_input_models(self, agent: str) -> list[str]:
        """Return the models that receive the user's files, and so limit what `agent` accepts."""
        agent_settings = self.agents[agent]
        workflows = [
            self.workflows[name]
            for name in self.list_reachable_tools(agent_settings.referenced_tools)
            if name in self.workflows
        ]
        steps = [
            step
            for workflow in workflows
            if workflow.attachments
            for step in workflow.steps.values()
        ]
        return list(
            dict.fromkeys(agent_settings.models + [name for step in steps for name in step.models])
        )

    @model_validator(mode="after")
    def _check_model_references(self) -> Self:
        speech_services = self.speech_services
        for name, agent in self.agents.items():
            key_path, input_settings, tts = f"agents.{name}", agent.input, agent.output.tts
            require_name(f"{key_path}.model", agent.model, "model", self.models)
            require_name(f"{key_path}.fallback_model", agent.fallback_model, "model", self.models)
            require_name(
                f"{key_path}.input.vision_model", input_settings.vision_model, "model", self.models
            )
            require_name(
                f"{key_path}.input.asr", input_settings.asr, "speech service", speech_services
            )
            if tts:
                key = f"{key_path}.output.tts.service"
                require_name(key, tts.service, "speech service", speech_services)
        return self

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        for name in self.workflows.keys() & self.tools.keys():
            raise build_key_error(f"workflows.{name}", "a tool has the same name; rename one")
        for name, agent in self.agents.items():
            self._require_tools(f"agents.{name}.tools", agent.tools)
            self._check_steps(f"agents.{name}", agent.steps)
        callers: dict[str, set[str]] = {name: set() for name in self.workflows}
        for name, workflow in self.workflows.items():
            self._check_steps(f"workflows.{name}", workflow.steps)
            for callee in callers.keys() & {
                tool_name for step in workflow.steps.values() for tool_name in step.referenced_tools
            }:
                callers[callee].add(name)
        sort_topologically(callers, "workflows.{}")
        return self

    def _require_tools(self, key: str, names: Iterable[str]) -> None:
        for name in names:
            require_name(key, name, "tool or workflow", [*self.tools, *self.workflows])

    def _check_steps(self, parent_key: str, steps: Mapping[str, StepSettings]) -> None:
        for name, step in steps.items():
            key_path = f"{parent_key}.steps.{name}"
            require_name(f"{key_path}.model", step.model, "model", self.models)
            require_name(f"{key_path}.fallback_model", step.fallback_model, "model", self.models)
            self._require_tools(
                f"{key_path}.tool" if step.tool else f"{key_path}.tools", step.referenced_tools
            )
            if step.tool:
                self._check_call(key_path, step.tool, step.arguments)

    def _check_call(
        self, key_path: str, tool_reference: str, arguments: Mapping[str, object]
    ) -> None:
        name, _, member = tool_reference.partition(".")
        is_server = name in self.tools and self.tools[name].type == "mcp"
        if is_server != bool(member):
            advice = f'name one of its tools, as "{name}.TOOL"' if is_server else f'write "{name}"'
            raise build_key_error(f"{key_path}.tool", advice)
        if workflow := self.workflows.get(name):
            for argument_name in arguments:
                require_name(f"{key_path}.arguments", argument_name, "input", workflow.inputs)
