"""The agents, models and speech services built from one version of the settings."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from vaiven.agents.agent import Agent
from vaiven.agents.knowledge import Knowledge
from vaiven.agents.model_request import NamedModel
from vaiven.agents.requirements import check_model_requirements
from vaiven.agents.strategies import AgentStrategy, FlowAgent, ModelAgent
from vaiven.agents.tool_catalog import ToolCatalog
from vaiven.attachments.processor import ExtractionConfig, FileProcessor, compute_extraction_key
from vaiven.core.errors import Refused, ServiceError, SettingsError
from vaiven.core.input_policy import list_models_without_type
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.agents import AgentSettings
from vaiven.core.settings.base import suggest_correction
from vaiven.core.settings.root import Settings
from vaiven.models import open_model
from vaiven.models.base import ChatModel
from vaiven.speech import SpeechServices
from vaiven.tasks import BackgroundTasks

logger = logging.getLogger(__name__)

_SHORT_INSTRUCTION_CHARACTERS = 2000


@contextmanager
def prefix_settings_errors(key: str) -> Iterator[None]:
    """Prefix any `SettingsError` from the block with `key`."""
    try:
        yield
    except SettingsError as error:
        raise SettingsError(f"{key}: {error}") from error


class AgentRegistry:
    def __init__(
        self,
        settings: Settings,
        base_directory: Path,
        file_processor: FileProcessor,
        previous: AgentRegistry | None = None,
    ) -> None:
        """Resolve paths against `base_directory`, and reuse unchanged services from `previous`."""
        self.settings = settings
        self.base_directory = base_directory
        self.models: dict[str, ChatModel] = {}
        self._file_processor = file_processor
        self._reusable_models = {
            name: model
            for name, model in (previous.models.items() if previous else ())
            if previous and previous.settings.models[name] == settings.models.get(name)
        }
        same_services = previous and previous.settings.models == settings.models
        self.speech: SpeechServices = (
            previous.speech if previous and same_services else SpeechServices(settings.models)
        )
        self.catalog: ToolCatalog = ToolCatalog(
            settings, base_directory, self.get_model, previous.catalog if previous else None
        )
        self.agents = {
            name: self._build_agent(name, agent_settings)
            for name, agent_settings in settings.agents.items()
        }

    def get_agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise Refused("not_found", "There is no such agent.")
        return self.agents[name]

    def get_model(self, name: str) -> NamedModel:
        settings = self.settings.models[name]
        if name not in self.models:
            with prefix_settings_errors(f"models.{name}"):
                self.models[name] = self._reusable_models.get(name) or open_model(name, settings)
        return NamedModel(name, self.models[name], settings.max_output_tokens)

    async def validate_agents(self) -> None:
        """Reject unsatisfiable settings. A server is queried only if a setting depends on it."""
        check_model_requirements(self.settings)
        await asyncio.gather(*map(_validate_agent, self.agents.values()))

    async def start(self, background_tasks: BackgroundTasks) -> None:
        for model in self.models.values():
            await model.start()
        for server in self.catalog.servers.values():
            server.start_listing()
        for agent in self.agents.values():
            background_tasks.start(agent.get_input_policy())
            if (tts := agent.tts) and (tts_settings := agent.settings.output.tts):
                background_tasks.start(tts.preload_voice(tts_settings.voice))

    def get_closers(self) -> set[Callable[[], Awaitable[None]]]:
        """Return a set of `close` methods, so that those a later registry reuses can be kept."""
        models, servers = self.models.values(), self.catalog.servers.values()
        return {
            self.speech.close,
            *(model.close for model in models),
            *(server.close for server in servers),
        }

    def _build_agent(self, name: str, settings: AgentSettings) -> Agent:
        key_path, input_settings = f"agents.{name}", settings.input
        with prefix_settings_errors(f"{key_path}.timezone"):
            _validate_timezone(settings.timezone)
        knowledge_paths = [
            self.base_directory / Path(path).expanduser() for path in settings.knowledge
        ]
        if missing_path := next((path for path in knowledge_paths if not path.is_file()), None):
            raise SettingsError(f"{key_path}.knowledge: there is no file {missing_path}")
        with prefix_settings_errors(f"{key_path}.input.asr"):
            asr = self.speech.get_asr(input_settings.asr)
        vision = (
            self.get_model(input_settings.vision_model).model
            if input_settings.vision_model
            else None
        )
        extraction_config = ExtractionConfig(
            input_settings,
            asr,
            vision,
            compute_extraction_key(input_settings, self.settings.models),
        )
        strategy, custom_capabilities = self._build_strategy(key_path, settings)
        return Agent(
            name,
            settings,
            self.settings.limits,
            {
                model_name: self.get_model(model_name)
                for model_name in self.settings.list_input_models(name)
            },
            extraction_config,
            self.speech,
            self._file_processor,
            Knowledge(knowledge_paths, self._file_processor, extraction_config),
            strategy,
            self.catalog.build_toolset(
                self.settings.list_reachable_tools(settings.referenced_tools)
            ),
            custom_capabilities,
        )

    def _build_strategy(
        self, key_path: str, settings: AgentSettings
    ) -> tuple[AgentStrategy, ModelCapabilities | None]:
        if settings.steps:
            return FlowAgent(
                self.catalog.build_graph(key_path, settings.steps, settings.start, True)
            ), None
        if settings.model:
            models = [self.get_model(model_name) for model_name in settings.models]
            return ModelAgent(models, self.catalog.build_toolset(settings.tools)), None
        from vaiven.agents.custom.agent import CustomAgent

        with prefix_settings_errors(f"{key_path}.function"):
            custom_agent = CustomAgent(settings, self.base_directory)
        return custom_agent, custom_agent.capabilities


async def _validate_agent(agent: Agent) -> None:
    key_path, input_settings = f"agents.{agent.name}", agent.settings.input
    if input_settings.voice == "audio_message" or input_settings.attachments == "llm":
        for key, reason in (await agent.get_input_policy()).conflicts.items():
            raise SettingsError(f"{key_path}.input.{key}: {reason}")
    if len(instructions := agent.settings.instructions) > _SHORT_INSTRUCTION_CHARACTERS:
        for name, named_model in agent.models.items():
            capabilities = await named_model.model.get_capabilities()
            if (
                not capabilities.context_unknown
                and named_model.get_available_tokens(capabilities, instructions) <= 0
            ):
                raise SettingsError(
                    f'{key_path}.instructions: they leave no room in model "{name}", whose context '
                    "is "
                    f"{capabilities.context_tokens:,} tokens; shorten them, or set its "
                    "context_tokens"
                )
    if (vision := agent.extraction_config.vision) and list_models_without_type(
        {key_path: await vision.get_capabilities()}, "image"
    ):
        raise SettingsError(
            f'{key_path}.input.vision_model: model "{input_settings.vision_model}" does not accept '
            "images; "
            'name one that does, or add "image" to its accepts'
        )
    with prefix_settings_errors(f"{key_path}.output.tts"):
        if (tts := agent.tts) and (tts_settings := agent.settings.output.tts):
            for voice in (tts_settings.voice, *tts_settings.voices.values()):
                await tts.validate_voice(voice)
    try:
        await agent.knowledge.load_files()
    except ServiceError as error:
        if not (isinstance(error.__cause__, ServiceError) and error.__cause__.retryable):
            raise SettingsError(f"{key_path}.knowledge: {error.detail or error}") from error
        logger.warning("%s.knowledge: %s; the next turn tries again", key_path, error.detail)


def _validate_timezone(name: str) -> None:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        zones = sorted(available_timezones())
        close_matches = [zone for zone in zones if name.lower().replace(" ", "_") in zone.lower()]
        hint = suggest_correction(
            name, close_matches[:5] or ["UTC", "Europe/Madrid", "America/Mexico_City"]
        )
        raise SettingsError(f'there is no time zone "{name}"; {hint}') from None
