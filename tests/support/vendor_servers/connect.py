"""Helpers that connect a model adapter or an engine to a fake provider API."""

from contextlib import asynccontextmanager

from tests.support.vendor_servers import (
    anthropic_messages,
    chat_completions,
    google_gemini,
    openai_responses,
)
from tests.support.vendor_servers.server import FakeProviderServer
from vaiven import Engine, Settings
from vaiven.core.settings.models import ModelSettings
from vaiven.models import open_model
from vaiven.models.base import Prompt, UserEntry

PROTOCOLS = {
    "openai-compatible": chat_completions,
    "openai": openai_responses,
    "anthropic": anthropic_messages,
    "google": google_gemini,
}
KEY_VARIABLE = "VAIVEN_TEST_MODEL_KEY"
# Pydantic AI chooses by name whether a model's reasoning is sent back.
_MODEL_NAMES = {
    "openai": "gpt-6.1-sol",
    "anthropic": "claude-sonnet-5-5",
    "google": "gemini-3-flash-preview",
}


@asynccontextmanager
async def start_engine(provider, data_directory, agent=None, tools=None, **settings):
    """Yield a fake provider and a conversation that uses it. `tools` maps names to functions."""
    async with FakeProviderServer(PROTOCOLS[provider]) as server:
        model = {
            "provider": provider,
            "name": _MODEL_NAMES.get(provider, "m"),
            "base_url": server.url,
        }
        tools = {
            name: {"type": "python", "function": function}
            for name, function in (tools or {}).items()
        }
        engine_settings = Settings(
            server={"drain_seconds": 0},
            models={"main": model | {"api_key_env": KEY_VARIABLE} | settings},
            tools=tools,
            agents={"support": {"model": "main", "tools": list(tools)} | (agent or {})},
        )
        async with Engine(engine_settings, data_directory) as engine:
            yield server, await engine.create_conversation("support")


@asynccontextmanager
async def connect_model(provider, protocol=None, **settings):
    async with FakeProviderServer(protocol or PROTOCOLS[provider]) as server:
        defaults = {"name": _MODEL_NAMES.get(provider, "m"), "api_key_env": KEY_VARIABLE}
        settings = ModelSettings(provider=provider, base_url=server.url, **defaults | settings)
        model = open_model("main", settings)
        try:
            yield server, model
        finally:
            await model.close()


def build_prompt(*content, **fields):
    return Prompt("Be brief.", (UserEntry(content or ("Hi",)),), **fields)


async def collect_chunks(model, prompt=None):
    return [chunk async for chunk in model.stream(prompt or build_prompt())]


def join_text(chunks):
    return "".join(filter_by_type(str, chunks))


def filter_by_type(chunk_type, chunks):
    return [chunk for chunk in chunks if isinstance(chunk, chunk_type)]
