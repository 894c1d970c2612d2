"""Validates unsaved changes to an agent, and finds the options that its models do not support."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from vaiven.agents.agent import Agent
from vaiven.agents.requirements import find_unusable_models
from vaiven.core.errors import SettingsError
from vaiven.core.formats import FILE_TYPES, FORMATS, FileType
from vaiven.core.input_policy import InputPolicy, build_input_policy, list_models_without_type
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.input_output import OutputSettings
from vaiven.core.settings.models import ModelSettings
from vaiven.core.settings.root import Settings
from vaiven.engine.engine import Engine
from vaiven.models import open_model
from vaiven.readers import get_supported_formats
from vaiven.settings_file import validate_settings
from vaiven.speech import SpeechServices
from vaiven.speech.voice_selection import VoiceSelector
from vaiven.surfaces.console import form

_CACHE_TTL_SECONDS = 30


class ModelSummary(Struct):
    takes: list[str]
    context_tokens: int


class ValidationResult(Struct):
    problems: dict[str, str]
    """By key: why the changes cannot be saved."""
    unavailable: dict[str, dict[str, str]] | None = None
    """By key and option: why it is disabled. None if the changes fail schema validation."""
    models: dict[str, ModelSummary] = {}
    """The models that receive the user's messages."""


class CapabilityProber:
    """Gets the capabilities of every configured model, including those that no agent uses."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._cache: dict[ModelSettings, tuple[float, ModelCapabilities]] = {}

    async def probe_models(
        self, settings: Settings
    ) -> dict[str, ModelCapabilities | SettingsError]:
        results = await asyncio.gather(
            *(self._probe_model(*entry) for entry in settings.models.items())
        )
        return dict(zip(settings.models, results, strict=True))

    async def _probe_model(
        self, name: str, settings: ModelSettings
    ) -> ModelCapabilities | SettingsError:
        if open_client := self._engine.registry.models.get(name):
            return await open_client.get_capabilities()
        if settings not in self._cache or self._cache[settings][0] < time.monotonic():
            try:
                model = await asyncio.to_thread(open_model, name, settings)
            except SettingsError as error:
                return error
            try:
                capabilities = await model.get_capabilities()
            finally:
                await model.close()
            self._cache[settings] = (time.monotonic() + _CACHE_TTL_SECONDS, capabilities)
        return self._cache[settings][1]


def build_draft_settings(settings: Settings, name: str, changes: form.FormValues) -> Settings:
    """Return `settings` with `changes` applied to agent `name`, or raise `SettingsError`."""
    agents = {**settings.agents, name: form.build_agent_table(settings.agents[name], changes)}
    return validate_settings(dict(settings) | {"agents": agents})


async def validate_changes(
    current_settings: Settings, agent: Agent, changes: form.FormValues, prober: CapabilityProber
) -> ValidationResult:
    try:
        settings = build_draft_settings(current_settings, agent.name, changes)
    except SettingsError as error:
        lines = (line.partition(": ") for line in str(error).splitlines())
        return ValidationResult(
            {
                key_path.removeprefix(f"agents.{agent.name}."): reason
                for key_path, _, reason in lines
            }
        )
    probe_results = await prober.probe_models(settings)
    usable_models = {
        name: result
        for name, result in probe_results.items()
        if isinstance(result, ModelCapabilities)
    }
    receiving_models = {
        model_name: usable_models.get(model_name, ModelCapabilities())
        for model_name in settings.list_input_models(agent.name)
    }
    models = (
        {agent.name: agent.custom_capabilities} if agent.custom_capabilities else receiving_models
    )

    model_errors = {
        name: str(result) for name, result in probe_results.items() if name not in usable_models
    }
    non_vision_models = dict.fromkeys(
        list_models_without_type(usable_models, "image"), "cannot see images"
    )
    unavailable = {
        "model": model_errors,
        "fallback_model": model_errors,
        "input.vision_model": model_errors | non_vision_models,
    }
    unavailable |= _find_unavailable_options(settings, agent, models)
    for key, reasons in find_unusable_models(settings, settings.agents[agent.name]).items():
        unavailable[key] = reasons | unavailable.get(key, {})
    draft_values = form.get_values(settings.agents[agent.name])
    problems = {
        key: reasons[draft_values[key]]
        for key, reasons in unavailable.items()
        if isinstance(draft_values[key], str) and draft_values[key] in reasons
    }
    problems |= await find_voice_problems(agent.speech, settings.agents[agent.name].output)
    return ValidationResult(
        problems,
        unavailable,
        {name: _summarize_model(capabilities) for name, capabilities in models.items()},
    )


async def find_voice_problems(speech: SpeechServices, output: OutputSettings) -> dict[str, str]:
    """Return an error, by settings key, for each voice that does not speak its language."""
    if (tts := output.tts) is None:
        return {}

    async def get_voice_language(voice: str) -> str | None:
        with suppress(SettingsError):  # Loading the settings reports an unknown voice.
            return (await speech.get_tts(tts.service).validate_voice(voice)).language
        return None

    problems = {}
    for language, voice in tts.voices.items():
        if not VoiceSelector(
            voice, voice_language := await get_voice_language(voice), {}
        ).get_voice(language):
            problems["output.tts.voices"] = (
                f'the voice "{voice}" speaks {voice_language}, not {language}'
            )
    if output.language != "auto":
        voice_language = await get_voice_language(tts.voice)
        if not VoiceSelector(tts.voice, voice_language, tts.voices).get_voice(output.language):
            problems["output.tts.voice"] = (
                f'the voice "{tts.voice}" speaks {voice_language}, but replies are in '
                f"{output.language}; "
                "choose a voice for that language, or switch speech off"
            )
    return problems


def _find_unavailable_options(
    settings: Settings, agent: Agent, models: Mapping[str, ModelCapabilities]
) -> dict[str, dict[str, str]]:
    """Build an `InputPolicy` for each option of each input setting, and collect its conflicts."""
    input_settings = settings.agents[agent.name].input

    def build_policy_with(name: str, value: Any) -> InputPolicy:
        candidate_settings = input_settings.model_copy(update={name: value})
        return build_input_policy(
            candidate_settings,
            settings.limits,
            models,
            get_supported_formats(),
            agent.toolset.accepts_files,
        )

    unavailable: dict[str, dict[str, str]] = {}
    for name in type(input_settings).model_fields:
        if (field := form.get_fields()[f"input.{name}"]).kind == "choice":
            reasons = {
                option: build_policy_with(name, option).conflicts.get(name)
                for option in field.options
            }
            unavailable[field.key] = {
                choice: _extract_conflict_reason(choice, reason)
                for choice, reason in reasons.items()
                if reason
            }
    unavailable["input.attachment_types"] = {
        file_type: _describe_rejected_type(file_type, models)
        for file_type in FILE_TYPES
        if input_settings.attachments != "off"
        and not build_policy_with("attachment_types", (file_type,)).formats
    }
    return unavailable


def _extract_conflict_reason(option: str, conflict: str) -> str:
    """Remove the advice from `conflict`: it applies only to editing the file."""
    return conflict.partition(";")[0].removeprefix(f'"{option}" ')


def _describe_rejected_type(file_type: FileType, models: Mapping[str, ModelCapabilities]) -> str:
    if file_type == "file":
        return "none of the agent's tools takes files"
    if unsupported_models := list_models_without_type(models, file_type):
        return "not accepted by " + " or ".join(f'model "{name}"' for name in unsupported_models)
    return "the models share no format of this type"


def _summarize_model(capabilities: ModelCapabilities) -> ModelSummary:
    file_types = {FORMATS[name].type for name in capabilities.formats}
    return ModelSummary(
        ["text", *(file_type for file_type in FILE_TYPES if file_type in file_types)],
        capabilities.context_tokens,
    )
