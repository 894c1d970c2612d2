"""A configured agent: its input policy, models, tools and strategy."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from vaiven.agents.knowledge import Knowledge
from vaiven.agents.model_request import NamedModel
from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.strategies import AgentStrategy
from vaiven.agents.tools.executor import emit_earlier_calls
from vaiven.agents.tools.toolset import Toolset
from vaiven.attachments.processor import ExtractionConfig, FileProcessor
from vaiven.core import turns
from vaiven.core.input_policy import InputPolicy, build_input_policy
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.parts import Notice
from vaiven.core.settings.agents import AgentSettings
from vaiven.core.settings.server import LimitSettings
from vaiven.readers import get_supported_formats
from vaiven.speech import SpeechServices, Tts

logger = logging.getLogger(__name__)


@dataclass
class Agent:
    name: str
    settings: AgentSettings
    limits: LimitSettings
    models: Mapping[str, NamedModel]
    """Every model that receives the user's messages."""
    extraction_config: ExtractionConfig
    speech: SpeechServices
    file_processor: FileProcessor
    knowledge: Knowledge
    strategy: AgentStrategy
    toolset: Toolset
    """Every reachable tool and workflow."""
    custom_capabilities: ModelCapabilities | None = None
    """The capabilities of a custom agent, which has no model."""
    _cached_policy: tuple[dict[str, ModelCapabilities], InputPolicy] | None = None

    def __post_init__(self) -> None:
        input_settings = self.settings.input
        self.merge_policy = turns.MergePolicy(
            input_settings.send_mode, input_settings.merge_seconds, input_settings.merge_messages
        )

    @property
    def tts(self) -> Tts | None:
        settings = self.settings.output.tts
        return self.speech.get_tts(settings.service) if settings else None

    @property
    def makes_calls(self) -> bool:
        return bool(self.toolset or self.knowledge.files or self.custom_capabilities)

    async def get_capabilities(self) -> dict[str, ModelCapabilities]:
        if self.custom_capabilities:
            return {self.name: self.custom_capabilities}
        refresh = self.settings.input.attachments == "llm"  # Uploads then depend on them.
        return {
            name: await named_model.model.get_capabilities(refresh)
            for name, named_model in self.models.items()
        }

    async def get_input_policy(self) -> InputPolicy:
        capabilities = await self.get_capabilities()
        if self._cached_policy is None or self._cached_policy[0] != capabilities:
            input_settings, tools_accept_files = self.settings.input, self.toolset.accepts_files
            input_policy = build_input_policy(
                input_settings,
                self.limits,
                capabilities,
                get_supported_formats(),
                tools_accept_files,
            )
            # At startup a conflict is a `SettingsError`. A server may report one only later.
            for key, reason in input_policy.conflicts.items() if self._cached_policy else ():
                logger.error("agents.%s.input.%s: %s", self.name, key, reason)
            self._cached_policy = (capabilities, input_policy)
        return self._cached_policy[1]

    def get_status_notices(self) -> list[Notice]:
        """Return the notices to show before the user writes, such as a download in progress."""
        services = [
            *(named_model.model for named_model in self.models.values()),
            self.extraction_config.asr,
            self.tts,
        ]
        notices = (service.get_status_notice() for service in services if service)
        return list(dict.fromkeys(filter(None, notices)))

    async def generate_reply(self, writer: ReplyWriter) -> None:
        if writer.context.history.current.calls:
            await emit_earlier_calls(writer, self.toolset.known_tools)
        await self.strategy.generate_reply(writer, await self.knowledge.load_files())
