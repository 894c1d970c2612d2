"""WhatsApp's registration and its webhook, which carries messages and delivery failures."""

import asyncio
import hmac
import json
import logging
from collections.abc import Sequence

from starlette.responses import PlainTextResponse

from vaiven.core.channels import InboundMessage
from vaiven.core.settings.channels import WhatsAppSettings
from vaiven.engine.engine import Engine
from vaiven.environment import read_secret
from vaiven.surfaces.channels.adapter import MAX_BODY_BYTES, ChannelAdapter, require_equal
from vaiven.surfaces.channels.whatsapp import markup, updates
from vaiven.surfaces.http.request_context import RequestContext, build_invalid_request
from vaiven.surfaces.http.routing import Routes, allow_anyone

logger = logging.getLogger(__name__)

WHATSAPP = ChannelAdapter(
    kind="whatsapp",
    settings_type=WhatsAppSettings,
    client_path=f"{__package__}.client:WhatsAppClient",
    routes=Routes(),
    dialect=markup.WHATSAPP,
    gptbots_type="WHATSAPP_META",
)

_LOOKUP_TIMEOUT_SECONDS = 2
"""A failure report can arrive before the send's response, which holds the message's id."""
_LOOKUP_INTERVAL_SECONDS = 0.1


@WHATSAPP.routes.add("GET", "/channels/{agent}/whatsapp", allow_anyone)
async def verify_whatsapp(context: RequestContext) -> PlainTextResponse:
    settings, query = WHATSAPP.get_settings(context), context.request.query_params
    require_equal(query.get("hub.verify_token", ""), read_secret(settings.verify_token_env))
    headers = {"x-content-type-options": "nosniff"}
    return PlainTextResponse(query.get("hub.challenge", ""), headers=headers)


@WHATSAPP.routes.add("POST", "/channels/{agent}/whatsapp", allow_anyone)
async def receive_whatsapp(context: RequestContext) -> dict[str, str]:
    settings, channel = WHATSAPP.get_settings(context), WHATSAPP.get_channel_name(context)
    body = await context.read_body(MAX_BODY_BYTES)
    signature = hmac.digest(read_secret(settings.app_secret_env).encode(), body, "sha256").hex()
    require_equal(context.request.headers.get("x-hub-signature-256", ""), f"sha256={signature}")
    try:
        values = list(updates.iter_change_values(json.loads(body), settings))
        messages = [item for value in values for item in updates.parse_messages(value, settings)]
        failures = [item for value in values for item in updates.parse_failures(value)]
    except ValueError, KeyError, TypeError, AttributeError:
        raise build_invalid_request("The body is not a WhatsApp notification.") from None
    await context.engine.get_inbox(channel).enqueue_messages(messages)
    await _record_failures(context.engine, channel, failures)
    return {}


async def _record_failures(
    engine: Engine, channel: str, failures: Sequence[tuple[str, str]]
) -> None:
    """Record `failures`, pairs of message id and cause. Queue a failed file for replacement."""
    loop, outbox = asyncio.get_running_loop(), engine.get_outbox(channel)
    deadline = loop.time() + _LOOKUP_TIMEOUT_SECONDS
    for message_id, cause in failures:
        logger.warning("%s could not deliver a message: %s", channel, cause)
        while not (sent := await outbox.find_sent_message(message_id)) and loop.time() < deadline:
            await asyncio.sleep(_LOOKUP_INTERVAL_SECONDS)
        if sent and sent.file is None:
            await outbox.record_failure(sent, cause)
        elif sent:
            # A private chat's user is `APP:CHAT`. The inbox knows only its current conversation.
            user = (await engine.conversation(sent.conversation)).record.user or ""
            chat_id = user.removeprefix(WHATSAPP.identity_prefix)
            report = InboundMessage(
                f"{sent.id} failed", chat_id, "", engine.clock(), undelivered_id=sent.id
            )
            await engine.get_inbox(channel).enqueue_messages([report])
