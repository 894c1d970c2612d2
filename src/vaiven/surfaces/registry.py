"""Every HTTP surface, and every loop that runs beside the server."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from vaiven.engine.engine import Engine
from vaiven.surfaces.channels.registry import ADAPTERS, run_adapter
from vaiven.surfaces.console import CONSOLE_ROUTES
from vaiven.surfaces.gptbots import GPTBOTS
from vaiven.surfaces.gptbots.webhook import deliver_webhooks
from vaiven.surfaces.http.routing import Routes
from vaiven.surfaces.native.health import API
from vaiven.surfaces.openai import OPENAI
from vaiven.surfaces.page import routes as page

SURFACES: tuple[Routes, ...] = (
    *OPENAI,
    *GPTBOTS,
    *API,
    page.routes,
    *CONSOLE_ROUTES,
    *(adapter.routes for adapter in ADAPTERS),
)
BACKGROUND_LOOPS: tuple[Callable[[Engine], Coroutine[Any, Any, None]], ...] = (
    deliver_webhooks,
    *(partial(run_adapter, adapter) for adapter in ADAPTERS),
)
