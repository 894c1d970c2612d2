"""Routes that read, validate, save and create agent settings, and issue test-chat tokens."""

from typing import Any

import msgspec
from msgspec import Struct
from starlette.responses import JSONResponse, Response

from vaiven.core.errors import Refused, SettingsError
from vaiven.core.settings.agents import AgentSettings
from vaiven.core.settings.root import Settings
from vaiven.settings_file import validate_settings
from vaiven.surfaces.console import form
from vaiven.surfaces.console.access import API_PREFIX, require_operator
from vaiven.surfaces.console.state import get_console_state
from vaiven.surfaces.console.validation import (
    ValidationResult,
    build_draft_settings,
    find_voice_problems,
    validate_changes,
)
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes

routes = Routes()


class _EditRequest(Struct, forbid_unknown_fields=True):
    changes: form.FormValues
    was: form.FormValues = {}
    """By key, the value that the form displayed before the change."""


class _CreateAgentRequest(Struct, forbid_unknown_fields=True):
    name: str
    model: str


class _EditConflictError(Exception):
    """A concurrent edit changed keys that this request also changes."""

    def __init__(self, current_values: form.FormValues) -> None:
        self.current_values = current_values

    def build_response(self) -> Response:
        """Build a 409. The form resends `now` as `was`, so it overwrites only values it showed."""
        description = " and ".join(
            f"{key} was set to {msgspec.json.encode(value).decode()}"
            for key, value in self.current_values.items()
        )
        message = f"Save again to replace what someone else saved: {description} meanwhile."
        return JSONResponse(
            {"error": {"code": "conflict", "message": message, "now": self.current_values}}, 409
        )


@routes.add("GET", f"{API_PREFIX}/settings", require_operator)
async def get_overview(context: RequestContext) -> dict[str, Any]:
    reloader, settings = get_console_state(context).reloader, context.engine.settings
    models = list(settings.models)
    return {
        "base_url": context.base_url,
        "public": settings.server.public_url is not None,
        "clustered": settings.storage.database is not None,
        "file": reloader.path and reloader.path.name,
        "read_only": reloader.read_only_reason,
        "problem": reloader.load_error,
        "fields": list(form.get_fields().values()),
        "names": {
            **dict.fromkeys(("model", "fallback_model", "input.vision_model"), models),
            **dict.fromkeys(("input.asr", "output.tts.service"), settings.speech_services),
        },
        "agents": [_describe_agent(name, agent) for name, agent in settings.agents.items()],
    }


@routes.add("POST", f"{API_PREFIX}/agents", require_operator, status=201)
async def create_agent(context: RequestContext) -> dict[str, Any]:
    body = await context.parse_body(_CreateAgentRequest)

    def add_agent(text: str, settings: Settings) -> str:
        from vaiven.surfaces.console.toml_editor import rewrite_agent

        if body.name in settings.agents:
            raise Refused("conflict", f'There is already an agent "{body.name}".')
        validate_settings(dict(settings) | {"agents": {body.name: {"model": body.model}}})
        return rewrite_agent(text, body.name, {"model": body.model})

    reloader = get_console_state(context).reloader
    await reloader.poll_file()  # The file may have lost an agent of this name since the last poll.
    await context.engine.release_agent_name(body.name)
    await reloader.save_edit(add_agent)
    return await get_overview(context)


@routes.add("PATCH", f"{API_PREFIX}/agents/{{agent}}", require_operator)
async def save_agent(context: RequestContext) -> dict[str, Any] | Response:
    name, edit = context.request.path_params["agent"], await context.parse_body(_EditRequest)
    form.check_keys_allowed(edit.changes)
    await _check_voices(context, name, edit.changes)

    def apply_edit(text: str, settings: Settings) -> str:
        from vaiven.surfaces.console.toml_editor import rewrite_agent

        if name not in settings.agents:
            raise Refused("not_found", "There is no such agent.")
        current_values = form.get_values(settings.agents[name])
        new_values = form.get_values(
            build_draft_settings(settings, name, edit.changes).agents[name]
        )
        changed_values = {
            key: new_values[key] for key in new_values if new_values[key] != current_values[key]
        }
        displayed_keys = (key for key in edit.was if key in changed_values)
        if conflicts := {
            key: current_values[key]
            for key in displayed_keys
            if edit.was[key] != current_values[key]
        }:
            raise _EditConflictError(conflicts)
        return rewrite_agent(text, name, changed_values)

    try:
        await get_console_state(context).reloader.save_edit(apply_edit)
    except _EditConflictError as conflict:
        return conflict.build_response()
    return await get_overview(context)


@routes.add("POST", f"{API_PREFIX}/agents/{{agent}}/review", require_operator)
async def review_changes(context: RequestContext) -> ValidationResult:
    edit = await context.parse_body(_EditRequest)
    form.check_keys_allowed(edit.changes)
    agent = context.engine.get_agent(context.request.path_params["agent"])
    return await validate_changes(
        context.engine.settings, agent, edit.changes, get_console_state(context).prober
    )


@routes.add("POST", f"{API_PREFIX}/agents/{{agent}}/chat-token", require_operator)
async def create_chat_token(context: RequestContext) -> dict[str, str]:
    """Issue a visitor token for the test chat. Revoking the console token revokes it too."""
    agent = context.engine.get_agent(context.request.path_params["agent"])
    issued = context.engine.credentials.issue_operator_token(agent.name, context.bearer_token or "")
    return {"token": issued.token}


async def _check_voices(context: RequestContext, name: str, changes: form.FormValues) -> None:
    """Reject a voice in the wrong language, which a settings file may have but is then silent."""
    await get_console_state(context).reloader.poll_file()
    speech = context.engine.get_agent(name).speech
    try:
        output = build_draft_settings(context.engine.settings, name, changes).agents[name].output
    except SettingsError:
        return  # The save reports it.
    for key, problem in (await find_voice_problems(speech, output)).items():
        raise Refused("invalid_settings", f"agents.{name}.{key}: {problem}")


def _describe_agent(name: str, agent: AgentSettings) -> dict[str, Any]:
    return {
        "name": name,
        "answers_with": "model" if agent.model else "steps" if agent.steps else "function",
        "tools": list(dict.fromkeys(agent.referenced_tools)),
        "channels": [kind for kind, channel_settings in agent.channels if channel_settings],
        "values": form.get_values(agent),
    }
