"""The GPTBots calls that are not supported. Each response names the alternative."""

from starlette.responses import Response

from vaiven.core.errors import Refused
from vaiven.surfaces.gptbots import serialization
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, build_json_response, require_api_key

routes = Routes(serialization.build_error_response)

UNSUPPORTED = {
    "/v1/conversation/message": "use /v2/conversation/message",
    "/v1/messages": "use /v2/messages",
    "/v1/message/quality": "use /v1/message/feedback",
    "/v1/message/qa/*": "use /v1/bot/conversation/page and /v2/messages",
    "/v1/next/question": "no follow-up questions are suggested",
    "/v1/correlate/dataset": "replies carry no citations",
    "/v1/human/*": "there is no handover to a person through this API",
    "/v1/workflow/*": "a key selects an agent, not a workflow",
    "/v1/bot/*": "an agent's knowledge and options are in the settings file",
    "/v1/agent/*": "an agent and its versions are in the settings file",
    "/v1/vector/*": "an agent's knowledge is in the settings file",
    "/v1/database/*": "give the agent a tool for your own database",
    "/v2/database/*": "give the agent a tool for your own database",
    "/v1/property/*": "send `custom_variables` with a message",
    "/v2/user-property/*": "send `custom_variables` with a message",
    "/v1/user/*": "a user is only the `user_id` of a conversation",
    "/v1/account/*": "there is no billing",
}


def _add_unsupported_route(path: str, reason: str) -> None:
    async def reject_request(context: RequestContext) -> Response:
        cause = f"Vaivén does not support this GPTBots call: {reason}."
        return build_json_response(
            serialization.build_error_body(Refused("not_supported", cause)), 404
        )

    for method in ("GET", "POST", "PUT", "DELETE"):
        routes.add(method, path.replace("*", "{rest:path}"), require_api_key)(reject_request)


for _path, _reason in UNSUPPORTED.items():
    _add_unsupported_route(_path, _reason)
