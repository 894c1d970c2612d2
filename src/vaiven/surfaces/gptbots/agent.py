"""The agent's description, and the checks of its API key and webhook."""

from typing import Any

from vaiven.core.records import generate_id
from vaiven.models.base import Usage
from vaiven.surfaces.gptbots import serialization, webhook
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, require_api_key

routes = Routes(serialization.build_error_response)


@routes.add("GET", "/v1/bot/detail", require_api_key)
async def describe_agent(context: RequestContext) -> dict[str, Any]:
    agent = context.get_agent()
    settings, models = agent.settings, context.engine.settings.models
    return {
        "bot_id": agent.name,
        "name": settings.page.title or agent.name,
        "logo": "",
        "bot_type": "QuestionAnswer",
        "welcome_message": settings.page.greeting,
        "introduction": "",
        "tags": [],
        "identity_prompt": settings.instructions,
        "creativity_level": next((models[name].temperature for name in agent.models), None),
        "doc_correlation": None,
        "irrelevant_questions": None,
        "question_limit": agent.limits.text_characters,
        "long_term_memory": False,
    }


@routes.add("GET", "/v1/api-key/verify", require_api_key)
@routes.add("POST", "/v1/api-key/verify", require_api_key)
async def verify_key(context: RequestContext) -> dict[str, Any]:
    return {"code": 0, "message": "OK", "bot_id": context.get_agent().name}


@routes.add("POST", "/v1/webhook/check", require_api_key)
async def check_webhook(context: RequestContext) -> dict[str, Any]:
    now = context.engine.clock()
    body = serialization.build_blocking_body(generate_id(), 0, now, "", (), (), Usage(0, 0))
    settings = webhook.get_webhook_settings(context)
    await webhook.post_webhook(settings, body["message_id"], body | {"istest": True})
    return {"code": 200, "msg": "success"}
