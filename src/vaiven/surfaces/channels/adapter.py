"""The registration of a messaging app, and the channel that it forms with an agent."""

import asyncio
import hmac
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from vaiven.core.errors import Refused
from vaiven.core.settings.channels import ChannelSettings
from vaiven.engine.delivery.inbox import Inbox
from vaiven.engine.delivery.outbox import Outbox
from vaiven.engine.engine import Engine
from vaiven.surfaces.channels.base import ChannelClient
from vaiven.surfaces.channels.markup import MarkupDialect
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes

MAX_BODY_BYTES = 3 * 2**20


@dataclass(frozen=True)
class ChannelAdapter[S]:
    kind: str
    """Its key in `[agents.NAME.channels]`, and the `source` of its conversations."""
    settings_type: type[S]
    client_path: str
    """`MODULE:CLASS` of its `ChannelClient`, whose library is slow to import."""
    routes: Routes
    dialect: MarkupDialect
    gptbots_type: str
    """Its `conversation_type` in the GPTBots API."""

    @property
    def identity_prefix(self) -> str:
        return f"{self.kind}:"

    async def create_client(self, settings: S) -> Any:
        return await asyncio.to_thread(lambda: resolve_name(self.client_path)(settings))

    def get_settings(self, context: RequestContext) -> S:
        """Return this app's settings for the agent in the request's path."""
        agent = context.engine.settings.agents.get(context.request.path_params["agent"])
        settings = getattr(agent.channels if agent else ChannelSettings(), self.kind)
        if not isinstance(settings, self.settings_type):
            raise build_not_found_error()
        return settings

    def get_channel_name(self, context: RequestContext) -> str:
        return f"{context.request.path_params['agent']}/{self.kind}"


@dataclass(frozen=True)
class Channel:
    engine: Engine
    agent: str
    adapter: ChannelAdapter[Any]
    client: ChannelClient
    inbox: Inbox
    outbox: Outbox


def build_not_found_error() -> Refused:
    return Refused("not_found", "There is no such channel.")


def require_equal(actual: str, expected: str) -> None:
    if not hmac.compare_digest(actual.encode(errors="replace"), expected.encode()):
        raise Refused("forbidden", "The request's signature or token is wrong.")
