"""The ASGI app. It runs by itself, or mounted under a prefix inside another app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from vaiven.core.errors import Refused
from vaiven.core.settings.root import Settings
from vaiven.engine.delivery.supervisor import check_channels
from vaiven.engine.engine import Engine
from vaiven.settings_file import DEFAULT_DATA_DIRECTORY, prefix_errors_with_path
from vaiven.surfaces.console.state import ConsoleState
from vaiven.surfaces.console.validation import CapabilityProber
from vaiven.surfaces.http.middleware import HostMiddleware
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import build_error_response
from vaiven.surfaces.registry import BACKGROUND_LOOPS, SURFACES
from vaiven.surfaces.settings_reloader import SettingsReloader


class App:
    def __init__(self, engine: Engine, pending_settings_path: Path | None = None) -> None:
        """`pending_settings_path` is the file to watch or create, if the engine has none yet."""
        self.engine = engine
        self.settings_file = SettingsReloader(engine, pending_settings_path)
        self._started = False
        self._start_lock = asyncio.Lock()
        self._starlette_app = Starlette(
            routes=[
                route
                for surface in SURFACES
                for route in surface.build_routes(self._create_context)
            ],
            exception_handlers={404: _handle_routing_error, 405: _handle_routing_error},
            lifespan=self.lifespan,
        )
        self._starlette_app.router.redirect_slashes = False
        self._starlette_app.state.console = ConsoleState(
            self.settings_file, CapabilityProber(engine)
        )
        self._host_middleware = HostMiddleware(self._starlette_app, engine)

    async def start(self) -> None:
        """A mounted app gets no lifespan events, so its first request also starts it."""
        async with self._start_lock:
            if not self._started:
                with prefix_errors_with_path(self.engine.settings_path):
                    check_channels(self.engine.settings)
                await self.engine.start()
                await self.settings_file.poll_file()
                self.engine.background_tasks.start(self.settings_file.watch_file())
                for loop in BACKGROUND_LOOPS:
                    self.engine.background_tasks.start(loop(self.engine))
                self._started = True

    @asynccontextmanager
    async def lifespan(self, _: object = None) -> AsyncIterator[None]:
        """Pass this to the outer app, to recover on startup and finish replies on shutdown."""
        await self.start()
        try:
            yield
        finally:
            await self.engine.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._starlette_app(scope, receive, send)
            return
        if not self._started:
            await self.start()
        await self._host_middleware(scope, receive, send)

    def _create_context(self, request: Request) -> RequestContext:
        return RequestContext(request, self.engine)


def create_app(
    settings: Engine | Settings | str | Path, data: str | Path = DEFAULT_DATA_DIRECTORY
) -> App:
    return App(settings if isinstance(settings, Engine) else Engine(settings, data))


async def _handle_routing_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = "not_found" if error.status_code == 404 else "method_not_allowed"
    response = build_error_response(request, Refused(code, f"{error.detail}. See /openapi.json."))
    response.headers.update(error.headers or {})
    return response
