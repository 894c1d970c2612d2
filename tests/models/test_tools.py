"""Tool calls, and histories that must pass each provider's validation."""

import json
from base64 import urlsafe_b64encode
from dataclasses import replace

import pytest

from tests.support.vendor_servers import google_gemini, openai_responses
from tests.support.vendor_servers.connect import (
    PROTOCOLS,
    build_prompt,
    collect_chunks,
    connect_model,
    filter_by_type,
    join_text,
)
from tests.support.vendor_servers.server import Reply
from vaiven.models.base import AssistantEntry, Prompt, ToolCall, ToolRound, ToolSpec, UserEntry

SCHEMA = {"type": "object", "properties": {"part": {"type": "string"}}}
TOOLS = (ToolSpec("stock", "Units in stock.", SCHEMA), ToolSpec("hours", "", {"type": "object"}))
CALLS = (("stock", {"part": "piñón"}), ("hours", {}))
QUESTION = build_prompt("Any sprockets?", tools=TOOLS)
REASONING_MARKERS = {
    "openai-compatible": "reasoning_content",
    "openai": openai_responses.SIGNATURE,
    "anthropic": "signature",
    "google": urlsafe_b64encode(google_gemini.SIGNATURE).decode(),
}


async def run_tool_round(server, model, prompt=QUESTION):
    server.replies = [Reply(("Checking.",), CALLS, thought="Let me see")]
    calls = filter_by_type(ToolCall, await collect_chunks(model, prompt))
    tool_round = ToolRound(tuple((call, f"result of {call.name}") for call in calls), "Checking.")
    return replace(prompt, entries=(*prompt.entries, tool_round))


async def send_valid_request(server, model, prompt):
    """Send `prompt`, assert that the first request is valid, and return it as JSON."""
    try:
        assert join_text(await collect_chunks(model, prompt)) == "Hello there."
    finally:
        assert server.validation_errors == []
    return json.dumps(server.requests[-1])


@pytest.mark.parametrize("provider", PROTOCOLS)
async def test_parallel_calls_go_back_with_their_signatures(provider):
    async with connect_model(provider) as (server, model):
        prompt = await run_tool_round(server, model)
        calls = [call for call, _ in prompt.entries[1].results]
        assert [(call.name, json.loads(call.arguments)) for call in calls] == list(CALLS)
        assert calls[0].id != calls[1].id
        request_json = await send_valid_request(
            server, model, await run_tool_round(server, model, prompt)
        )
    assert request_json.count("result of hours") == 2
    assert request_json.count(REASONING_MARKERS[provider]) == 2


@pytest.mark.parametrize("provider", PROTOCOLS)
async def test_a_merge_leaves_a_valid_history(provider):
    async with connect_model(provider) as (server, model):
        prompt = await run_tool_round(server, model)
        question, tool_round = prompt.entries
        for entries in (
            (UserEntry(("Any sprockets?", "Blue ones")), tool_round),
            (question, tool_round, UserEntry(("Blue ones",))),
            (question, replace(tool_round, results=tool_round.results[1:])),
            (question, tool_round, AssistantEntry("Three."), UserEntry(("Thanks",))),
        ):
            assert "result of hours" in await send_valid_request(
                server, model, replace(prompt, entries=entries)
            )


@pytest.mark.parametrize("second_provider", PROTOCOLS)
@pytest.mark.parametrize("first_provider", PROTOCOLS)
async def test_another_model_takes_over_the_calls(first_provider, second_provider):
    async with connect_model(first_provider) as (server, model):
        prompt = await run_tool_round(server, model)
    async with connect_model(second_provider, name="another") as (server, model):
        request_json = await send_valid_request(server, model, prompt)
    assert "result of stock" in request_json
    assert "Let me see" not in request_json and REASONING_MARKERS["google"] not in request_json


@pytest.mark.parametrize("provider", PROTOCOLS)
@pytest.mark.parametrize("tools", [(), TOOLS[:1], TOOLS])
async def test_a_malformed_history_is_normalized(provider, tools):
    malformed_call = ToolCall("functions.stock:0" * 3, "stock", '{"part": "unfin')
    results = (
        (malformed_call, "first result"),
        (malformed_call, ""),
        (ToolCall("", "hours", ""), "third result"),
    )
    entries = (UserEntry(("a", " ")), AssistantEntry(" "), UserEntry(("b",)), AssistantEntry("c"))
    async with connect_model(provider) as (server, model):
        request_json = await send_valid_request(
            server, model, Prompt("", (*entries, ToolRound(results)), tools)
        )
    assert "first result" in request_json and "third result" in request_json


@pytest.mark.parametrize("provider", PROTOCOLS)
async def test_the_last_round_declares_tools_and_forbids_them(provider):
    async with connect_model(provider) as (server, model):
        prompt = replace(await run_tool_round(server, model), may_call_tools=False)
        request_json = await send_valid_request(server, model, prompt)
    assert "Units in stock." in request_json and '"none"' in request_json.lower()


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google"])
async def test_a_refused_signature_is_left_out(provider):
    async with connect_model(provider) as (server, model):
        prompt = await run_tool_round(server, model)
        server.replies = [Reply(status=400, error="Corrupted thought signature.")]
        request_json = await send_valid_request(server, model, prompt)
    assert "result of stock" in request_json and REASONING_MARKERS[provider] not in request_json
