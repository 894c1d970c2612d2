"""Capability precedence: the settings, then discovery from the server, then vendor defaults."""

import asyncio

import pytest

from tests.support.vendor_servers.connect import connect_model
from vaiven.core.formats import FORMATS
from vaiven.models import discovery

OLLAMA = {
    "/api/show": {
        "capabilities": ["completion", "vision", "tools"],
        "model_info": {"llama.context_length": 131072},
    }
}
OLLAMA_LOADED = {"/api/ps": {"models": [{"name": "m:latest", "context_length": 8192}]}}
LLAMA_CPP = {
    "/props": {
        "default_generation_settings": {"n_ctx": 2048},
        "modalities": {"vision": False, "audio": True},
        "chat_template_caps": {"supports_tool_calls": True},
    },
    "/api/show": {"capabilities": ["completion"]},
}
VLLM = {"/v1/models": {"data": [{"id": "other"}, {"id": "m", "max_model_len": 32768}]}}
OPENROUTER_MODEL = {
    "id": "m",
    "context_length": 200_000,
    "architecture": {"input_modalities": ["text", "image", "file"]},
    "supported_parameters": ["tools"],
}
CLAUDE = {
    "max_input_tokens": 1_000_000,
    "capabilities": {"image_input": {"supported": True}, "pdf_input": {"supported": False}},
}
MISTRAL = {
    "id": "m-2512",
    "aliases": ["m"],
    "max_context_length": 131072,
    "capabilities": {"completion_chat": True, "function_calling": True, "vision": True},
}
OLLAMA_CLOUD = {
    "capabilities": ["completion", "tools"],
    "model_info": {"general.architecture": "deepseek4", "deepseek4.context_length": 1048576},
}
LM_STUDIO = {
    "key": "m",
    "max_context_length": 262144,
    "loaded_instances": [{"id": "m:2", "config": {"context_length": 16384}}],
    "capabilities": {"vision": True, "trained_for_tool_use": True},
}
EXPLICIT_SETTINGS = {"accepts": (), "context_tokens": 600, "calls_tools": False}
ALL_TYPES = "audio document image video"


def summarize_capabilities(capabilities):
    types = " ".join(sorted({FORMATS[name].type for name in capabilities.formats}))
    return types, capabilities.context_tokens, capabilities.calls_tools


@pytest.mark.parametrize(
    ("provider", "endpoint_responses", "settings", "expected"),
    [
        ("openai-compatible", {}, {}, ("", 4096, False)),
        ("openai-compatible", OLLAMA, {}, ("image", 4096, True)),
        ("openai-compatible", OLLAMA | OLLAMA_LOADED, {}, ("image", 8192, True)),
        ("openai-compatible", OLLAMA | OLLAMA_LOADED, EXPLICIT_SETTINGS, ("", 600, False)),
        ("openai-compatible", LLAMA_CPP, {}, ("audio", 2048, True)),
        ("openai-compatible", VLLM, {"accepts": ("video",)}, ("video", 32768, False)),
        (
            "openai-compatible",
            {"/v1/models": {"data": [OPENROUTER_MODEL]}},
            {},
            ("document image", 200_000, True),
        ),
        (
            "openai-compatible",
            {"/v1/models": [1], "/props": "x", "/api/show": None},
            {},
            ("", 4096, False),
        ),
        ("openai", {}, {}, ("document image", 128_000, True)),
        ("anthropic", {}, {}, ("document image", 200_000, True)),
        ("anthropic", {"/v1/models/m": CLAUDE}, {}, ("image", 1_000_000, True)),
        ("google", {"/v1beta/models/m": {"inputTokenLimit": 32768}}, {}, (ALL_TYPES, 32768, True)),
        ("google", {}, {"accepts": ("image",)}, ("image", 128_000, True)),
    ],
)
async def test_capabilities_come_from_settings_then_discovery_then_defaults(
    provider, endpoint_responses, settings, expected
):
    async with connect_model(provider, name="m", **settings) as (server, model):
        server.pages = endpoint_responses
        assert summarize_capabilities(await model.get_capabilities()) == expected


@pytest.mark.parametrize(
    ("name", "endpoint_responses", "expected"),
    [
        ("m", {"/v1/models": {"data": [MISTRAL]}}, ("image", 131072, True)),
        (
            "m:nitro",
            {"/v1/models": {"data": [OPENROUTER_MODEL]}},
            ("document image", 200_000, True),
        ),
        (
            "m:free:online",
            {
                "/v1/models": {
                    "data": [
                        OPENROUTER_MODEL,
                        OPENROUTER_MODEL | {"id": "m:free", "context_length": 8000},
                    ]
                }
            },
            ("document image", 8000, True),
        ),
        (
            "m",
            {"/api/show": OLLAMA["/api/show"] | {"serving_context_length": 65536}},
            ("image", 65536, True),
        ),
        ("m:cloud", {"/api/show": OLLAMA_CLOUD}, ("", 1048576, True)),
        ("m:120b-cloud", {"/api/show": OLLAMA_CLOUD}, ("", 1048576, True)),
        (
            "m",
            {"/api/show": OLLAMA_CLOUD | {"remote_host": "https://ollama.com"}},
            ("", 1048576, True),
        ),
        ("m", {"/api/v1/models": {"models": [LM_STUDIO]}}, ("image", 16384, True)),
        ("m:2", {"/api/v1/models": {"models": [LM_STUDIO]}}, ("image", 16384, True)),
        (
            "m",
            {
                "/v1/models": {"data": [{"id": "m"}]},
                "/api/v1/models": {"models": [LM_STUDIO | {"loaded_instances": []}]},
            },
            ("image", 4096, True),
        ),
    ],
)
async def test_capabilities_are_parsed_from_each_server_format(name, endpoint_responses, expected):
    async with connect_model("openai-compatible", name=name) as (server, model):
        server.pages = endpoint_responses
        assert summarize_capabilities(await model.get_capabilities()) == expected


async def test_failed_discovery_is_retried_in_the_background(monkeypatch):
    monkeypatch.setattr(discovery, "PROBE_RETRY_SECONDS", 0)
    async with connect_model("openai-compatible") as (server, model):
        server.pages = {"/v1/models": 503}
        assert (await model.get_capabilities()).context_tokens == 4096
        server.pages = VLLM
        assert (await model.get_capabilities()).context_tokens == 4096
        while (await model.get_capabilities()).context_tokens != 32768:
            await asyncio.sleep(0.01)
        assert await model.get_capabilities() is await model.get_capabilities()
