"""Protocol variations among OpenAI-compatible servers."""

import asyncio
import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.vendor_servers import chat_completions
from tests.support.vendor_servers.chat_completions import encode_delta
from tests.support.vendor_servers.connect import (
    build_prompt,
    collect_chunks,
    connect_model,
    join_text,
)
from tests.support.vendor_servers.server import Reply, check_rule, encode_sse_event
from vaiven.core.errors import ServiceError
from vaiven.models.base import Prompt, Reasoning, ToolCall, ToolRound, ToolSpec, Usage, UserEntry
from vaiven.models.compatible.stream_parser import StreamParser

STOP = encode_delta("stop")


def parse_stream(*writes):
    parser = StreamParser("chat:m", reasons_first=False)
    return [chunk for write in writes for chunk in parser.feed(write)] + list(parser.finish())


async def fetch_raw_reply(*writes, **fields):
    async with connect_model("openai-compatible") as (server, model):
        server.replies = [Reply(raw=writes, **fields)]
        return await collect_chunks(model)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.integers(0, 2200)), st.sampled_from([b"\n", b"\r\n"]))
def test_a_stream_may_be_split_anywhere(split_offsets, line_end):
    script = Reply(("¡Hola", " 世界\u2028", "\n🙂"), (("a", {"b": "ñ"}),))
    payload = b": ping\n\n".join(chat_completions.build_events(script, {})).replace(b"\n", line_end)
    boundaries = [0, *sorted(split_offsets), None]
    writes = [payload[start:end] for start, end in pairwise(boundaries)]
    assert parse_stream(*writes) == [
        *script.tokens,
        ToolCall("call_0", "a", '{"b": "\\u00f1"}'),
        Usage(11, 3),
    ]


def test_an_event_may_span_lines_and_lack_the_space():
    assert parse_stream(b'event: x\ndata:{"choices":\ndata: [{"delta":{"content":"Hi"}}]}\n\n') == [
        "Hi"
    ]


def test_a_line_without_end_is_refused(monkeypatch):
    monkeypatch.setattr("vaiven.models.sse.MAX_EVENT_BYTES", 1000)
    with pytest.raises(ValueError, match="too long"):
        parse_stream(b"data: ", *[b"x" * 100] * 11)


def test_every_reasoning_format_is_separated_from_text():
    blocks = [{"type": "thinking", "thinking": [{"text": "c"}]}, {"type": "text", "text": "Hi"}]
    chunks = parse_stream(
        encode_delta(reasoning="a"),
        encode_delta(reasoning_content="b"),
        encode_delta(content=blocks),
    )
    assert chunks == [Reasoning("a"), Reasoning("b"), Reasoning("c"), "Hi"]


@pytest.mark.parametrize(
    "call_identifiers", [({"index": 0}, {"index": 0}), ({"id": "x"}, {"id": "y"}), ({}, {})]
)
def test_whole_calls_that_share_an_index_stay_apart(call_identifiers):
    functions = [{"name": "a", "arguments": '{"n":1}'}, {"name": "a", "arguments": {"n": 2}}]
    writes = [
        encode_delta(tool_calls=[m | {"function": f}])
        for m, f in zip(call_identifiers, functions, strict=True)
    ]
    first, second = parse_stream(*writes)
    assert (first.arguments, second.arguments) == ('{"n":1}', '{"n":2}')
    assert first.id and second.id and first.id != second.id


def test_a_call_cut_by_the_length_limit_is_not_made():
    call = {"index": 0, "id": "x", "function": {"name": "pay", "arguments": '{"amount": 1'}}
    assert [
        p.code for p in parse_stream(encode_delta(tool_calls=[call]), encode_delta("length"))
    ] == ["reply_truncated"]


@pytest.mark.parametrize(
    ("write", "code"),
    [
        (encode_sse_event({"error": {"code": 429, "message": "Slow"}}), "model_rate_limited"),
        (
            encode_sse_event({"object": "error", "message": "maximum context length"}),
            "context_too_long",
        ),
        (b'error: {"code":400,"type":"exceed_context_size_error"}\n\n', "context_too_long"),
        (encode_delta("error"), "model_unavailable"),
    ],
)
async def test_an_error_after_status_200(write, code):
    with pytest.raises(ServiceError) as raised:
        await fetch_raw_reply(write, b"data: [DONE]\n\n")
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("final_write", "then"),
    [(STOP, "drop"), (STOP.rstrip(), ""), (STOP + b"data: [DONE]\n\n", "hang")],
)
async def test_a_finished_reply_survives_an_unclean_stream_end(final_write, then):
    assert await fetch_raw_reply(encode_delta(content="Hi"), final_write, then=then) == ["Hi"]


async def test_a_server_that_does_not_stream():
    payload = json.dumps({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]})
    assert await fetch_raw_reply(
        payload.encode(), headers={"Content-Type": "application/json"}
    ) == ["Hi"]


def join_roles(body):
    return " ".join(message["role"] for message in body["messages"])


@pytest.mark.parametrize(
    ("is_valid", "error_message"),
    [
        (lambda body: "system" not in join_roles(body), "System role not supported"),
        (
            lambda body: "tool user" not in join_roles(body),
            "Unexpected role 'user' after role 'tool'",
        ),
        (lambda body: "stream_options" not in body, "Extra inputs: stream_options"),
        (lambda body: "max_tokens" not in body, "Use 'max_completion_tokens' instead."),
        (
            lambda body: len(body["messages"][3]["tool_call_id"]) == 9,
            "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9.",
        ),
    ],
)
async def test_a_server_restriction_is_detected_once(is_valid, error_message):
    tool_round = ToolRound(((ToolCall("call_0", "a", "{}"), "ok"),))
    entries = (UserEntry(("Hi",)), tool_round, UserEntry(("More",)))
    prompt = Prompt("Be brief.", entries, (ToolSpec("a", "", {"type": "object"}),))
    async with connect_model("openai-compatible", max_output_tokens=9) as (server, model):
        server.extra_check = lambda body: check_rule(is_valid(body), error_message)
        for _ in range(2):
            assert join_text(await collect_chunks(model, prompt)) == "Hello there."
    assert server.validation_errors == [error_message]
    assert "Be brief." in str(server.requests[-1])


async def test_text_alone_is_sent_as_a_string():
    async with connect_model("openai-compatible") as (server, model):
        await collect_chunks(model, build_prompt("One", "Two"))
    assert server.requests[0]["messages"][1]["content"] == "One\n\nTwo"


async def test_hundreds_of_streams_are_open_at_once():
    async with connect_model("openai-compatible") as (server, model):
        server.replies = [Reply(then="hang")] * 300
        streams = [model.stream(build_prompt()) for _ in server.replies]
        first = await asyncio.gather(*map(anext, streams))
        for stream in streams:
            await stream.aclose()
    assert join_text(first) == "Hello" * 300
