"""A provider's cache holds only a prefix, so each request must extend the one before."""

import json
from itertools import pairwise
from os.path import commonprefix

import pytest

from tests.agents.helpers import send_and_wait
from tests.support.files import create_pdf
from tests.support.vendor_servers.anthropic_messages import remove_cache_control
from tests.support.vendor_servers.connect import (
    PROTOCOLS,
    collect_chunks,
    connect_model,
    start_engine,
)
from tests.support.vendor_servers.server import Reply, check_rule

PROMPT_FIELDS = (
    *("tools", "system", "systemInstruction", "instructions"),
    *("messages", "input", "contents"),
)


def build_manual(page_count):
    return create_pdf(
        "\n".join(f"Part P{page}x{row} is stored on shelf S{row}y{page}." for row in range(40))
        for page in range(page_count)
    )


def serialize_prompt(body):
    """Serialize the prompt fields of `body` in the order in which providers tokenize them."""
    return json.dumps(remove_cache_control([body.get(name) for name in PROMPT_FIELDS]))


def measure_prefix_shares(requests):
    prompts = map(serialize_prompt, requests)
    return [len(commonprefix(pair)) / len(pair[1]) for pair in pairwise(prompts)]  # noqa: RUF071


@pytest.mark.parametrize("provider", PROTOCOLS)
@pytest.mark.parametrize(
    ("page_count", "context_tokens"),
    [(3, 128_000), (18, 32_000), (110, 32_000)],
    ids=["small", "over half the context", "shortened"],
)
async def test_each_request_extends_the_previous_one(
    provider, page_count, context_tokens, tmp_path
):
    async with start_engine(provider, tmp_path, context_tokens=context_tokens) as (server, chat):
        files = [await chat.upload(build_manual(page_count), "manual.pdf")]
        for turn in range(10):
            page = turn * page_count // 10
            await send_and_wait(chat, f"Where is P{page}x{turn}?", files=[] if turn else files)
            request = json.dumps(server.requests[-1])
            assert f"S{turn}y{page}." in request or "application/pdf" in request
    assert (len(server.requests), server.validation_errors) == (10, [])
    assert min(measure_prefix_shares(server.requests)) >= 0.9


async def test_no_matching_passage_is_dropped_for_the_cached_prefix(tmp_path):
    lines = [f"Part P{index} is stored on shelf S{index}." for index in range(6000)]
    recalls = [f"Batch B{index} was recalled." for index in range(30)]
    for index, recall in enumerate(recalls):
        lines[index * 197 + 31] = recall
    async with start_engine("openai-compatible", tmp_path, context_tokens=32_000) as (server, chat):
        file = await chat.upload("\n".join(lines).encode(), "parts.txt")
        await send_and_wait(chat, "List every recalled batch.", files=[file])
    request = json.dumps(server.requests[-1])
    assert [recall for recall in recalls if recall not in request] == []


async def test_anthropic_has_a_breakpoint_before_the_retrieved_passages(tmp_path):
    (knowledge := tmp_path / "manual.pdf").write_bytes(build_manual(20))
    agent = {"knowledge": [str(knowledge)]}
    async with start_engine("anthropic", tmp_path, agent, context_tokens=8000) as (server, chat):
        for page in range(3):
            await send_and_wait(chat, f"Where is P{page}x1?")
    assert server.validation_errors == []
    assert len({json.dumps(request["system"]) for request in server.requests}) == 1
    request = server.requests[-1]
    *_, previous_answer, question = request["messages"]
    assert "S1y2." in question["content"][0]["text"]
    assert "cache_control" in request
    assert "cache_control" in request["system"][-1]
    assert "cache_control" in previous_answer["content"][-1]


async def test_a_long_history_is_cut_several_turns_at_a_time(tmp_path):
    async with start_engine("openai-compatible", tmp_path, context_tokens=4096) as (server, chat):
        server.replies = [Reply(("A long answer. " * 12,))] * 50
        for turn in range(50):
            await send_and_wait(chat, f"Question {turn}")
    first_messages = {request["messages"][1]["content"] for request in server.requests[-12:]}
    assert "Question 0" not in first_messages
    assert len(first_messages) <= 3


async def test_a_gateway_that_refuses_cache_control_is_detected_once():
    error_message = "cache_control: Extra inputs are not permitted"
    async with connect_model("anthropic") as (server, model):
        server.extra_check = lambda body: check_rule(
            "cache_control" not in str(body), error_message
        )
        for _ in range(2):
            await collect_chunks(model)
    assert server.validation_errors == [error_message]
