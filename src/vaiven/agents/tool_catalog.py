"""Loads the configured tools and workflows, each once and only if it is referenced."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from vaiven.agents.flows.graph import Graph, Step
from vaiven.agents.flows.workflow import Workflow
from vaiven.agents.model_request import NamedModel
from vaiven.agents.tools.base import Tool
from vaiven.agents.tools.toolset import Toolset
from vaiven.core.errors import SettingsError
from vaiven.core.settings.base import suggest_correction
from vaiven.core.settings.flows import StepSettings
from vaiven.core.settings.root import Settings

if TYPE_CHECKING:
    from vaiven.agents.tools.mcp import McpServer


class ToolCatalog:
    def __init__(
        self,
        settings: Settings,
        base_directory: Path,
        get_model: Callable[[str], NamedModel],
        previous: ToolCatalog | None,
    ) -> None:
        self._settings, self._base_directory, self._get_model = settings, base_directory, get_model
        self._tools: dict[str, Tool] = {}
        self.servers: dict[str, McpServer] = {}
        self._reusable_servers = {
            name: server
            for name, server in (previous.servers.items() if previous else ())
            if server.settings == settings.tools.get(name)
        }

    def build_toolset(self, names: Iterable[str]) -> Toolset:
        static_tools, servers = {}, []
        for name in dict.fromkeys(names):
            if name not in self._tools and name not in self.servers:
                self._load_entry(name)
            if name in self.servers:
                servers.append(self.servers[name])
            else:
                static_tools[name] = self._tools[name]
        return Toolset(static_tools, servers)

    def build_graph(
        self, key: str, steps: Mapping[str, StepSettings], start: str | None, receives_files: bool
    ) -> Graph:
        graph_steps = {
            name: Step(
                name,
                step,
                [*map(self._get_model, step.models)],
                self.build_toolset(step.referenced_tools),
            )
            for name, step in steps.items()
        }
        for step in graph_steps.values():
            if tool := step.toolset.static_tools.get(step.settings.tool or ""):
                _check_arguments(f"{key}.steps.{step.name}.arguments", step.settings, tool)
        return Graph(key, graph_steps, start or next(iter(steps)), receives_files)

    def _load_entry(self, name: str) -> None:
        if workflow := self._settings.workflows.get(name):
            graph = self.build_graph(
                f"workflows.{name}", workflow.steps, workflow.start, workflow.attachments
            )
            self._tools[name] = Workflow(name, workflow, graph)
            return
        try:
            self._load_tool(name)
        except SettingsError as error:
            key = ".function" if self._settings.tools[name].type == "python" else ""
            raise SettingsError(f"tools.{name}{key}: {error}") from error

    def _load_tool(self, name: str) -> None:
        settings = self._settings.tools[name]
        if settings.type == "mcp":
            from vaiven.agents.tools.mcp import McpServer

            self.servers[name] = self._reusable_servers.get(name) or McpServer(
                name, settings, self._base_directory
            )
        elif settings.type == "http":
            from vaiven.agents.tools.http import HttpTool

            self._tools[name] = HttpTool(name, settings)
        else:
            from vaiven.agents.tools.python import PythonTool
            from vaiven.agents.user_code import load_object

            self._tools[name] = PythonTool(
                name, settings, load_object(settings.function, self._base_directory)
            )


def _check_arguments(key: str, step: StepSettings, tool: Tool) -> None:
    schema = tool.spec.parameters
    parameter_names = list(schema.get("properties", ()))
    for name in step.arguments if schema.get("additionalProperties") is False else ():
        if name not in parameter_names:
            hint = suggest_correction(name, parameter_names)
            raise SettingsError(f'{key}: {step.tool} has no parameter "{name}"; {hint}')
    for name in schema.get("required", ()):
        if name not in step.arguments:
            raise SettingsError(f'{key}: {step.tool} needs "{name}"; add it')
