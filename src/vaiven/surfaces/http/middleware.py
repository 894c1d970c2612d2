"""ASGI middleware for Host validation, trusted proxies and CORS."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from vaiven.core.errors import Refused
from vaiven.core.settings.origins import build_origin_pattern
from vaiven.core.settings.root import Settings
from vaiven.engine.engine import Engine
from vaiven.surfaces.http.routing import build_error_response

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_PROBE_PATHS = ("/health", "/ready", "/metrics")
_FORWARDED_FOR = re.compile(rb'(?:^|[;,\s])for="?([^";,\s]+)', re.IGNORECASE)


class HostMiddleware:
    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app = app
        self._engine = engine
        self._configure(engine.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._settings is not self._engine.settings:
            self._configure(self._engine.settings)
        host = next((value for name, value in scope["headers"] if name == b"host"), b"")
        if self._is_host_allowed(host.decode("latin-1"), scope["path"]):
            await self._middleware_stack(_add_forwarded_for(scope), receive, send)
            return
        # Prevents DNS rebinding: any site can resolve its own name to 127.0.0.1.
        cause = "This server does not answer to that host name. Set server.public_url."
        await build_error_response(Request(scope), Refused("host_not_allowed", cause))(
            scope, receive, send
        )

    def _configure(self, settings: Settings) -> None:
        self._settings = settings
        public_url = settings.server.public_url
        self._allowed_hosts = {
            *_LOOPBACK_NAMES,
            *([urlsplit(public_url).hostname] if public_url else ()),
        }
        self._middleware_stack: Any = self._app
        if origins := {o for agent in settings.agents.values() for o in agent.access.origins}:
            # CORS allows the origins of all agents. Each request also checks its own agent's list.
            self._middleware_stack = CORSMiddleware(
                self._middleware_stack,
                allow_origin_regex=build_origin_pattern(origins),
                allow_methods=("GET", "POST", "DELETE"),
                allow_headers=("authorization", "last-event-id"),
                expose_headers=("retry-after",),
                max_age=7200,
            )
        if proxies := settings.server.trusted_proxies:
            self._middleware_stack = ProxyHeadersMiddleware(
                self._middleware_stack, [str(proxy) for proxy in proxies]
            )

    def _is_host_allowed(self, host: str, path: str) -> bool:
        with suppress(ValueError):
            url_parts = urlsplit(f"//{host}")
            if url_parts.netloc != host or "@" in host or url_parts.port == 0:
                return False
            if url_parts.hostname in self._allowed_hosts:
                return True
            # Load balancers probe a server by its address, which no page can rebind.
            return ip_address(url_parts.hostname or "").is_loopback or path in _PROBE_PATHS
        return False


def _add_forwarded_for(scope: Scope) -> Scope:
    """Translate `X-Real-IP` or `Forwarded` (RFC 7239) for a proxy that sets only that header."""
    real_ips, forwarded_ips = [], []
    for name, value in scope["headers"]:
        if name == b"x-forwarded-for":
            return scope
        if name == b"x-real-ip":
            real_ips.append(value)
        elif name == b"forwarded":
            forwarded_ips += _FORWARDED_FOR.findall(value)
    if not (ip_addresses := real_ips or forwarded_ips):
        return scope
    header = (b"x-forwarded-for", b", ".join(ip_addresses))
    return {**scope, "headers": [*scope["headers"], header]}
