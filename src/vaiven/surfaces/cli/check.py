"""`vaiven check`."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

import click

from vaiven.agents.agent import Agent
from vaiven.agents.registry import AgentRegistry
from vaiven.attachments.processor import FileProcessor
from vaiven.core.formats import FILE_TYPES, FORMATS
from vaiven.core.input_policy import list_models_without_type, supports_format
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.flows import StepSettings
from vaiven.core.settings.models import ModelSettings
from vaiven.engine.delivery.supervisor import check_channels
from vaiven.models.base import ChatModel
from vaiven.models.compatible.model import CompatibleModel
from vaiven.settings_file import DEFAULT_SETTINGS_PATH, load_settings, prefix_errors_with_path
from vaiven.speech.base import get_primary_subtag

_VOICE_MODE_LABELS = {
    "off": "off",
    "speech_to_text": "transcribed by {asr}",
    "audio_message": "heard by the model itself",
}


def run_check(config_path: Path | None) -> None:
    asyncio.run(_check_settings(config_path or DEFAULT_SETTINGS_PATH))


async def _check_settings(path: Path) -> None:
    settings, file_processor = load_settings(path), FileProcessor()
    with prefix_errors_with_path(path):
        check_channels(settings)
        registry = AgentRegistry(settings, path.absolute().parent, file_processor)
        try:
            await registry.validate_agents()
            click.echo(f"{path} is valid.")
            for agent in registry.agents.values():
                click.echo(f"\nAgent {agent.name}")
                async for topic, description in _describe_agent(agent, registry):
                    click.echo(f"  {topic:13}{description}")
        finally:
            await asyncio.gather(
                file_processor.close(), *(close() for close in registry.get_closers())
            )


async def _describe_agent(agent: Agent, registry: AgentRegistry) -> AsyncIterator[tuple[str, str]]:
    input_settings, output_settings = agent.settings.input, agent.settings.output
    models, input_policy = await agent.get_capabilities(), await agent.get_input_policy()
    for name, capabilities in models.items():
        file_types = sorted({FORMATS[file_format].type for file_format in capabilities.formats})
        input_types = ", ".join(["text", *file_types]) if file_types else "text only"
        topic = "function" if agent.custom_capabilities else "model"
        yield topic, f"{name}: {input_types}; context of {capabilities.context_tokens:,} tokens"
        if not agent.custom_capabilities:
            async for warning in _find_model_warnings(
                agent.models[name].model, registry.settings.models[name], capabilities
            ):
                yield "", warning
    for line in _describe_removed_formats(models):
        yield line
    for file in agent.knowledge.files:
        if text := file.content:
            yield "knowledge", f"{text.name}: {text.extent}, about {text.tokens:,} tokens"
        if file.omitted_content:
            yield "", f"left out: {file.omitted_content}"
    async for line in _describe_tools(agent, registry):
        yield line
    yield "voice", _VOICE_MODE_LABELS[input_settings.voice].format(asr=input_settings.asr)
    yield (
        "attachments",
        input_settings.attachments
        + f", {input_settings.max_attachments} a message" * bool(input_policy.formats),
    )
    for file_type in FILE_TYPES if input_settings.attachments != "off" else ():
        unsupported_models = (
            list_models_without_type(models, file_type) if file_type != "file" else []
        )
        rejecter = (
            "the function"
            if agent.custom_capabilities
            else f"model {', '.join(unsupported_models)}"
        )
        reason = f" (not taken by {rejecter})" if unsupported_models else ""
        if file_type not in input_settings.attachment_types:
            route = "refused (not in attachment_types)"
        elif file_type not in input_policy.types:
            route = "refused" + (reason or " (no tool takes files)")
        elif input_settings.attachments == "llm":
            route = "the file itself" if file_type != "file" else "passed to tools"
        elif (
            input_settings.attachments == "system"
            or file_type == "file"
            or len(unsupported_models) == len(models)
        ):
            route = "as text" + reason * (input_settings.attachments == "auto")
        else:
            route = "the file itself where a model takes its format, otherwise as text" + reason
        yield f"  {file_type}", route
    if agent.custom_capabilities and not agent.settings.restartable:
        yield "restarts", "never: once the function runs, a new message waits for the next turn"
    merge_description = "one at a time"
    if input_settings.send_mode == "interruptible":
        merge_description = (
            f"up to {input_settings.merge_messages} messages, {input_settings.merge_seconds:g} s "
            "apart, get one reply"
        )
    yield (
        "send mode",
        f"{input_settings.send_mode}: {merge_description}",
    )
    yield "language", output_settings.language
    if agent.toolset or agent.settings.steps or agent.custom_capabilities:
        visibility_labels = {True: "shown", False: "hidden"}
        tool_visibility, workflow_visibility = (
            visibility_labels[output_settings.show_tool_status],
            visibility_labels[output_settings.show_workflow_status],
        )
        yield "status", f"tools {tool_visibility}, workflows {workflow_visibility}"
    async for description in _describe_speech(agent):
        yield "speech", description
    access = agent.settings.access
    yield "access", "anyone" if access.anonymous else "API keys and visitor tokens only"


async def _find_model_warnings(
    model: ChatModel, settings: ModelSettings, capabilities: ModelCapabilities
) -> AsyncIterator[str]:
    if not isinstance(model, CompatibleModel) or settings.provider != "openai-compatible":
        return
    listing = await model.fetch_model_list()
    if listing is None:
        yield "warning: its server does not answer; check base_url"
    elif not listing:
        yield "note: its server lists no models; check the key, and whether base_url needs /v1"
    if (
        not settings.context_tokens
        and capabilities.context_tokens == ModelCapabilities().context_tokens
    ):
        yield "note: files are cut to this size; set context_tokens if the model holds more"


def _describe_removed_formats(models: Mapping[str, ModelCapabilities]) -> Iterator[tuple[str, str]]:
    """Yield, per model, the formats that it lacks and another model supports."""
    supported_formats = [
        file_format
        for file_format in FORMATS.values()
        if any(supports_format(candidate, file_format) for candidate in models.values())
    ]
    for name, capabilities in models.items():
        removed_formats = [
            file_format
            for file_format in supported_formats
            if not supports_format(capabilities, file_format)
        ]
        removed_types = {
            file_format.type
            for file_format in removed_formats
            if list_models_without_type({name: capabilities}, file_format.type)
        }
        if names := dict.fromkeys(
            removed_format.type if removed_format.type in removed_types else removed_format.name
            for removed_format in removed_formats
        ):
            yield "narrowed", f"model {name} removes {', '.join(names)}"


async def _describe_tools(agent: Agent, registry: AgentRegistry) -> AsyncIterator[tuple[str, str]]:
    settings = registry.settings
    for line in _describe_steps("step", agent.settings.steps):
        yield line
    await agent.toolset.load_tools()
    for name in settings.list_reachable_tools(agent.settings.referenced_tools):
        if workflow := settings.workflows.get(name):
            attachments_note = "; receives the attachments" * workflow.attachments
            yield (
                "workflow",
                f"{name}({', '.join(workflow.inputs)}), labelled "
                f'"{workflow.label}"{attachments_note}',
            )
            for line in _describe_steps("  step", workflow.steps):
                yield line
            continue
        server, kind = registry.catalog.servers.get(name), settings.tools[name].type
        if server and server.tools is None:
            cause = server.last_error or "no answer yet"
            yield "tool", f"{name}: warning: the MCP server cannot be reached ({cause})"
            continue
        server_tools = (server.tools or {}) if server else {}
        for tool in server_tools.values() if server else [agent.toolset.static_tools[name]]:
            parameters = ", ".join(tool.spec.parameters.get("properties", ()))
            yield "tool", f'{tool.spec.name}({parameters}): {kind}, labelled "{tool.label}"'
        configured_names = {*(settings.tools[name].only or ()), *settings.tools[name].labels}
        for missing_name in sorted(configured_names - server_tools.keys()):
            yield "tool", f'{name}: warning: the server offers no tool "{missing_name}"'


def _describe_steps(topic: str, steps: Mapping[str, StepSettings]) -> Iterator[tuple[str, str]]:
    for name, step in steps.items():
        action = " ".join(filter(None, [step.type, step.model, step.tool]))
        successors = dict.fromkeys(
            ["the answer"] * step.answer + [target for _, target in step.outgoing_edges]
        )
        yield topic, f"{name}: {action} -> {' | '.join(successors)}"


async def _describe_speech(agent: Agent) -> AsyncIterator[str]:
    output_settings, tts = agent.settings.output, agent.tts
    if not (output_settings.tts and tts):
        yield "off"
        return
    other_voices = "".join(
        f", {language}: {voice}" for language, voice in output_settings.tts.voices.items()
    )
    yield f"{output_settings.tts.service}, voice {output_settings.tts.voice}{other_voices}"
    if (voice_language := (await tts.validate_voice(output_settings.tts.voice)).language) is None:
        return
    covered_languages = {
        get_primary_subtag(language) for language in (voice_language, *output_settings.tts.voices)
    }
    if output_settings.language == "auto":
        yield f"note: only replies in {', '.join(sorted(covered_languages))} are spoken"
    elif get_primary_subtag(output_settings.language) not in covered_languages:
        yield (
            f'warning: the language is "{output_settings.language}" but the voice speaks '
            f'"{voice_language}", so '
            "nothing will be spoken; see `vaiven voices`"
        )
