"""An agent's API keys."""

from msgspec import Struct

from vaiven.core.records import KeyRecord
from vaiven.surfaces.console.access import API_PREFIX, require_operator
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes

routes = Routes()

_KEYS_PATH = f"{API_PREFIX}/agents/{{agent}}/keys"


class _CreateKeyRequest(Struct, forbid_unknown_fields=True):
    name: str = ""


@routes.add("GET", _KEYS_PATH, require_operator)
async def list_keys(context: RequestContext) -> dict[str, list[KeyRecord]]:
    return {"keys": await context.engine.api_keys.list_keys(context.request.path_params["agent"])}


@routes.add("POST", _KEYS_PATH, require_operator, status=201)
async def create_key(context: RequestContext) -> dict[str, str]:
    agent = context.engine.get_agent(context.request.path_params["agent"])
    name = (await context.parse_body(_CreateKeyRequest)).name
    return {"key": await context.engine.api_keys.create_key(agent.name, name)}


@routes.add("DELETE", f"{_KEYS_PATH}/{{key}}", require_operator)
async def revoke_key(context: RequestContext) -> None:
    path_params = context.request.path_params
    await context.engine.api_keys.revoke_key(path_params["agent"], path_params["key"])
