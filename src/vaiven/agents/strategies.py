"""The built-in agent strategies: a model with tools, and a flow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from vaiven.agents.flows.graph import Graph, GraphRun, StepFailed
from vaiven.agents.instructions import build_instructions, build_tool_instructions
from vaiven.agents.model_request import ModelRequest, NamedModel
from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tool_loop import run_tool_loop
from vaiven.agents.tools.toolset import Toolset
from vaiven.attachments.resolver import ExtractedFile
from vaiven.core.errors import Refused, ServiceError


class AgentStrategy(Protocol):
    async def generate_reply(
        self, writer: ReplyWriter, knowledge: Sequence[ExtractedFile]
    ) -> None: ...


@dataclass(frozen=True)
class ModelAgent:
    models: Sequence[NamedModel]
    toolset: Toolset

    async def generate_reply(self, writer: ReplyWriter, knowledge: Sequence[ExtractedFile]) -> None:
        tools, tool_instructions = self.toolset.static_tools, []
        if self.toolset:
            tools = await self.toolset.load_tools()
            tool_instructions = build_tool_instructions(
                writer.context, tools, self.toolset.is_complete
            )
            tool_instructions += self.toolset.server_instructions
        instructions = build_instructions(writer.context, *tool_instructions)
        await run_tool_loop(writer, ModelRequest(self.models, instructions, knowledge, tools))


@dataclass(frozen=True)
class FlowAgent:
    graph: Graph

    async def generate_reply(self, writer: ReplyWriter, knowledge: Sequence[ExtractedFile]) -> None:
        try:
            await GraphRun(self.graph, writer, knowledge=knowledge).run_to_completion()
        except StepFailed as failure:
            # A model's errors are safe to show to a visitor. Tool output and step names are not.
            if isinstance(failure.cause, ServiceError | Refused):
                raise failure.cause from None
            detail = f"{self.graph.key}.steps.{failure.step} failed"
            raise ServiceError("agent_failed", "The agent ran into a problem.", detail) from None
