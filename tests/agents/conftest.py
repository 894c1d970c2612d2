import tomllib
from contextlib import AsyncExitStack

import pytest

from tests.support.server import FakeClock
from vaiven import Engine, Settings


@pytest.fixture
async def start_conversation(model, tmp_path):
    """A factory of Python API conversations. Keywords are tools, or the agent's `function`."""
    async with AsyncExitStack() as stack:

        async def start(
            agent="", extra_toml="", *, capabilities="context_tokens = 32000", **functions
        ):
            text = (
                f"{model.build_toml('main', capabilities)}\n[agents.support]\n{agent}\n{extra_toml}"
            )
            settings = tomllib.loads(text) | {"server": {"drain_seconds": 0}}
            support, tools = settings["agents"]["support"], settings.setdefault("tools", {})
            if function := functions.pop("function", None):
                support["function"] = function
            for name, function in functions.items():
                tools[name] = {"type": "python", "function": function, **tools.get(name, {})}
            if not support.keys() & {"steps", "function"}:
                support.setdefault("model", "main")
                support.setdefault("tools", [*tools, *settings.get("workflows", ())])
            engine = Engine(Settings(**settings), tmp_path / "data", clock=FakeClock())
            start.engine = await stack.enter_async_context(engine)
            variables = {"plan": "gold", "note": "{{ 7 * 7 }}\r\nñ"}
            return await engine.create_conversation("support", user="íñigo", variables=variables)

        yield start
