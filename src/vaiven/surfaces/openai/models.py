"""`/v1/models`: a key has one, which is its agent."""

from typing import Any

from vaiven.agents.agent import Agent
from vaiven.core.errors import Refused
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, require_api_key
from vaiven.surfaces.openai.errors import build_error_response

routes = Routes(build_error_response)


def resolve_model_agent(context: RequestContext, model: str) -> Agent:
    agent = context.get_agent()
    if model != agent.name:
        cause = f'There is no model "{model[:100]}" for this key; write "{agent.name}".'
        raise Refused("model_not_found", cause)
    return agent


@routes.add("GET", "/v1/models", require_api_key)
async def list_models(context: RequestContext) -> dict[str, Any]:
    return {"object": "list", "data": [_serialize_model(context.get_agent())]}


@routes.add("GET", "/v1/models/{model:path}", require_api_key)
async def describe_model(context: RequestContext) -> dict[str, Any]:
    return _serialize_model(resolve_model_agent(context, context.request.path_params["model"]))


def _serialize_model(agent: Agent) -> dict[str, Any]:
    return {"id": agent.name, "object": "model", "created": 0, "owned_by": "vaiven"}
