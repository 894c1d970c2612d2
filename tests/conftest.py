import time
from contextlib import AsyncExitStack

import pytest

from tests.support.scripted import ScriptedModel
from tests.support.server import InProcessServer, build_settings, serve_asgi_app
from tests.support.vendor_servers.connect import KEY_VARIABLE
from tests.support.vendor_servers.server import KEY
from vaiven import Engine, create_app

pytest_plugins = ["tests.support.session"]


@pytest.fixture
async def model(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    async with ScriptedModel() as server:
        yield server
    assert server.validation_errors == []


@pytest.fixture
async def start_server(model, tmp_path):
    """A factory of servers, configured by `build_settings(model, ...)` or complete `settings`."""
    async with AsyncExitStack() as stack:

        async def start(agent="", *, settings=None, clock=time.time, **toml_fragments):
            path = tmp_path / "vaiven.toml"
            path.write_text(
                settings or build_settings(model, agent, **toml_fragments), encoding="utf-8"
            )
            app = create_app(Engine(path, tmp_path / "data", clock=clock))
            await app.start()
            return InProcessServer(app, await stack.enter_async_context(serve_asgi_app(app)), stack)

        yield start
