"""Telegram's registration and its webhook."""

from typing import Any

from vaiven.core.settings.channels import TelegramSettings
from vaiven.surfaces.channels import markup
from vaiven.surfaces.channels.adapter import (
    MAX_BODY_BYTES,
    ChannelAdapter,
    build_not_found_error,
    require_equal,
)
from vaiven.surfaces.channels.telegram.updates import UpdateParser, derive_webhook_secret
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, allow_anyone

TELEGRAM = ChannelAdapter(
    kind="telegram",
    settings_type=TelegramSettings,
    client_path=f"{__package__}.client:TelegramClient",
    routes=Routes(),
    dialect=markup.TELEGRAM,
    gptbots_type="TELEGRAM",
)

_update_parsers: dict[TelegramSettings, UpdateParser] = {}
"""Cached, because creating a parser takes a request for the bot's username."""


@TELEGRAM.routes.add("POST", "/channels/{agent}/telegram", allow_anyone)
async def receive_telegram(context: RequestContext) -> dict[str, str]:
    if (settings := TELEGRAM.get_settings(context)).receive != "webhook":
        raise build_not_found_error()
    secret_token = context.request.headers.get("x-telegram-bot-api-secret-token", "")
    require_equal(secret_token, derive_webhook_secret(settings))
    update = await context.parse_body(dict[str, Any], MAX_BODY_BYTES)
    if settings not in _update_parsers:
        async with await TELEGRAM.create_client(settings) as client:
            _update_parsers[settings] = await client.create_update_parser()
    inbox = context.engine.get_inbox(TELEGRAM.get_channel_name(context))
    await inbox.enqueue_messages(_update_parsers[settings].parse_updates([update]))
    return {}
