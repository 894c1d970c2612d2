"""A real llama.cpp server with the default model, started before or after Vaivén."""

import asyncio
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.agents.helpers import send_and_wait
from tests.support.internals import get_store
from tests.support.process import find_free_port
from tests.support.requirements import require_program
from vaiven import Engine, Settings
from vaiven.agents.trace import sum_token_usage
from vaiven.models.local.files import resolve_gguf_file
from vaiven.models.local.model import DEFAULT_MODEL
from vaiven.store import messages

pytestmark = pytest.mark.real_model

CONTEXT_TOKENS = 2048
TEMPLATE = Path(__file__).with_name("tool_template.jinja")


@asynccontextmanager
async def run_llama_server(port, *options):
    executable = require_program("llama-server")
    model_path = await asyncio.to_thread(resolve_gguf_file, DEFAULT_MODEL, lambda *_: None)
    arguments = ["--model", model_path, "--host", "127.0.0.1", "--port", port, "--offline"]
    arguments += ["--ctx-size", CONTEXT_TOKENS, "--parallel", 1, "--threads", 1]
    arguments += ["--jinja", "--chat-template-file", TEMPLATE, *options]
    process = await asyncio.create_subprocess_exec(
        executable, *map(str, arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        async with asyncio.timeout(300), httpx.AsyncClient(trust_env=False) as client:
            while True:
                assert process.returncode is None, "llama-server exited"
                with suppress(httpx.TransportError):
                    if (await client.get(f"http://127.0.0.1:{port}/health")).is_success:
                        break
                await asyncio.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.mark.parametrize(
    ("starts_first", "options"),
    [(True, ()), (False, ()), (True, ("--skip-chat-parsing",))],
    ids=["before", "after", "calls as text"],
)
async def test_capabilities_and_tool_calls(starts_first, options, tmp_path):
    port, requested_parts = find_free_port(), []

    def stock(part: str):
        """Units in stock."""
        requested_parts.append(part)
        return "17 units"

    model = {"provider": "openai-compatible", "name": "m", "temperature": 0}
    model |= {"base_url": f"http://127.0.0.1:{port}/v1", "max_output_tokens": 60}
    settings = Settings(
        server={"drain_seconds": 0},
        models={"main": model},
        tools={"stock": {"type": "python", "function": stock}},
        agents={"support": {"model": "main", "tools": ["stock"]}},
    )
    async with AsyncExitStack() as stack:
        if starts_first:
            await stack.enter_async_context(run_llama_server(port, *options))
        engine = await stack.enter_async_context(Engine(settings, tmp_path))
        chat = await engine.create_conversation("support")
        capabilities = (await chat.agent.get_capabilities())["main"]
        assert capabilities.calls_tools == starts_first
        if not starts_first:
            await stack.enter_async_context(run_llama_server(port, *options))
        reply = await send_and_wait(chat, "Stock of: chain")
        capabilities = (await chat.agent.get_capabilities())["main"]
        trace = await get_store(chat).database.read(messages.get_reply_trace, chat.id, reply.id)
    assert (capabilities.context_tokens, capabilities.calls_tools) == (CONTEXT_TOKENS, True)
    assert not capabilities.formats
    assert requested_parts == ["chain"]
    assert "17" in reply.text and "tool_call" not in reply.text
    assert sum_token_usage(trace.requests).cached_tokens > 0
