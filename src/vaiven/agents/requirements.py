"""What an agent requires of the entries of `[models]` that it names."""

from collections.abc import Iterator
from operator import attrgetter

from vaiven.core.errors import SettingsError
from vaiven.core.settings.agents import AgentSettings
from vaiven.core.settings.flows import StepSettings
from vaiven.core.settings.root import Settings
from vaiven.environment import read_secret

type UnusableModelReasons = dict[str, dict[str, str]]
"""Maps a settings key, then a model name, to the reason that the key cannot use that model."""


def find_unusable_models(settings: Settings, agent: AgentSettings) -> UnusableModelReasons:
    reasons = _find_models_without_tools(settings, agent)
    missing_keys = dict(_find_missing_speech_keys(settings))
    if agent.input.voice != "off" or agent.input.attachments != "off":
        reasons["input.asr"] = missing_keys
    if agent.output.tts:
        reasons["output.tts.service"] = missing_keys
    return reasons


def check_model_requirements(settings: Settings) -> None:
    """Raise `SettingsError` for the first agent or step that names an unusable model."""
    for name, agent in settings.agents.items():
        _check_model_choices(f"agents.{name}", agent, find_unusable_models(settings, agent))
    for table, owners in (("agents", settings.agents), ("workflows", settings.workflows)):
        for owner_name, owner in owners.items():
            for name, step in owner.steps.items():
                key_path = f"{table}.{owner_name}.steps.{name}"
                _check_model_choices(key_path, step, _find_models_without_tools(settings, step))


def _check_model_choices(
    key_path: str, table: AgentSettings | StepSettings, reasons: UnusableModelReasons
) -> None:
    for key, reason_by_model in reasons.items():
        if reason := reason_by_model.get(model := attrgetter(key)(table)):
            raise SettingsError(f'{key_path}.{key}: model "{model}": {reason}')


def _find_models_without_tools(
    settings: Settings, table: AgentSettings | StepSettings
) -> UnusableModelReasons:
    if not table.tools:
        return {}
    reason = f"has calls_tools = false, so it cannot call {', '.join(table.tools)}"
    names = (name for name, model in settings.models.items() if model.calls_tools is False)
    return dict.fromkeys(("model", "fallback_model"), dict.fromkeys(names, reason))


def _find_missing_speech_keys(settings: Settings) -> Iterator[tuple[str, str]]:
    for name in settings.speech_services:
        # As a speech service, "local" never means an entry of `[models]`.
        if name != "local" and (variable := settings.models[name].api_key_env):
            try:
                read_secret(variable)
            except SettingsError as error:
                yield name, str(error)
