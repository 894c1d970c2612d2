"""Webhook mode: POSTs each reply to the agent's URL, with a Standard Webhooks signature."""

import base64
import hmac
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from vaiven.core.channels import Destination
from vaiven.core.errors import ServiceError
from vaiven.core.settings.channels import WebhookSettings
from vaiven.engine.credentials import Credentials
from vaiven.engine.delivery.dispatcher import (
    DeliveryStep,
    PendingDelivery,
)
from vaiven.engine.engine import Engine
from vaiven.environment import read_secret
from vaiven.http_client import create_session
from vaiven.surfaces.gptbots import serialization
from vaiven.surfaces.http.request_context import RequestContext, build_invalid_request
from vaiven.surfaces.http.signed_urls import UrlSigner

_POST_TIMEOUT_SECONDS = 15


def get_webhook_settings(context: RequestContext) -> WebhookSettings:
    agent = context.get_agent()
    if (settings := agent.settings.channels.webhook) is None:
        raise build_invalid_request(
            f"This agent has no webhook: add [agents.{agent.name}.channels.webhook]."
        )
    return settings


def build_destination(context: RequestContext) -> Destination:
    """Build a destination whose address is this request's base URL, used for file links."""
    get_webhook_settings(context)
    return Destination(f"{context.get_agent().name}/webhook", context.base_url)


async def deliver_webhooks(engine: Engine) -> None:
    async def run_dispatcher(agent: str, settings: WebhookSettings) -> None:
        outbox = engine.get_outbox(f"{agent}/webhook")
        await outbox.dispatch_messages(_WebhookClient(settings, engine.credentials))

    await engine.supervise_channels("webhook", run_dispatcher)


async def post_webhook(settings: WebhookSettings, message_id: str, payload: object) -> None:
    import aiohttp

    body, now = msgspec.json.encode(payload), str(int(time.time()))
    signature = hmac.digest(
        _load_signing_key(settings), f"{message_id}.{now}.".encode() + body, "sha256"
    )
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    if settings.authorization_env:
        headers["authorization"] = read_secret(settings.authorization_env)
    try:
        async with (
            create_session(
                settings.url, timeout=aiohttp.ClientTimeout(total=_POST_TIMEOUT_SECONDS)
            ) as session,
            session.post(
                settings.url, data=body, headers=headers, allow_redirects=False
            ) as response,
        ):
            if 200 <= response.status < 300:
                return
            cause = f"answered with status {response.status}"
    except aiohttp.ClientError, TimeoutError:
        cause = "did not answer"
    raise ServiceError("webhook_failed", f"The webhook {cause}.", retryable=True)


def _load_signing_key(settings: WebhookSettings) -> bytes:
    raw_secret = read_secret(settings.secret_env)
    encoded = raw_secret.removeprefix("whsec_")
    return raw_secret.encode() if encoded == raw_secret else base64.b64decode(f"{encoded}==")


@dataclass
class _WebhookClient:
    settings: WebhookSettings
    credentials: Credentials
    presence_interval_seconds: float = 30

    async def build_steps(self, pending_delivery: PendingDelivery) -> Sequence[DeliveryStep]:
        if not pending_delivery.is_complete:
            return []
        conversation_id, reply = pending_delivery.delivery.conversation, pending_delivery.reply
        files = serialization.sign_file_parts(
            reply.parts,
            UrlSigner(self.credentials, pending_delivery.delivery.address, conversation_id),
        )
        usage = pending_delivery.usage
        body = serialization.build_blocking_body(
            conversation_id, reply.turn, reply.created_at, reply.text, files, reply.notices, usage
        )
        webhook_id = body["message_id"]
        if reply.status == "failed":
            # A retry has the same `message_id`, and its reply must not look like a duplicate.
            webhook_id = reply.id
            body |= serialization.build_error_body(
                ServiceError(reply.notices[0].code, reply.notices[0].message)
            )
        return [partial(post_webhook, self.settings, webhook_id, body)]

    async def show_presence(self, address: str) -> None:
        """Do nothing: a webhook has no typing indicator."""
