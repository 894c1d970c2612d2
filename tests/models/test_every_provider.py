"""The contract of every provider, tested through its real SDK."""

import asyncio
import logging
import time
import traceback
from email.utils import formatdate

import pytest

from tests.support.vendor_servers.connect import (
    KEY_VARIABLE,
    PROTOCOLS,
    build_prompt,
    collect_chunks,
    connect_model,
    filter_by_type,
    join_text,
)
from tests.support.vendor_servers.server import KEY, Reply
from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.formats import FORMATS
from vaiven.core.parts import Notice
from vaiven.models.base import Media, Reasoning, Usage

pytestmark = pytest.mark.parametrize("provider", PROTOCOLS)

PRIVATE_TEXT = "my card is 4111"
PHOTO = Media(b"\x89PNG", FORMATS["png"], "photo.png")


async def capture_error(model, prompt=None, received_chunks=None):
    with pytest.raises(ServiceError) as raised:
        async for chunk in model.stream(prompt or build_prompt()):
            if received_chunks is not None:
                received_chunks.append(chunk)
    return raised.value


async def test_text_and_usage_arrive_and_the_connection_is_kept(provider):
    async with connect_model(provider, max_output_tokens=77) as (server, model):
        first, second = await collect_chunks(model), await collect_chunks(model)
    for *text, usage in (first, second):
        assert ("".join(text), usage) == ("Hello there.", Usage(11, 3))
    assert server.connections[0] is server.connections[1]
    assert "Be brief." in str(server.requests[0]) and ": 77" in str(server.requests[0])


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("size", [1, 97, 100_000])
async def test_a_stream_may_arrive_in_any_pieces(provider, size, line_end):
    tokens = ("¡Ho", "la", "la", " data:", "\n\n", "<", "<", "b>", " 世界\u2028", "🙂")
    payload = b": ping\n\n".join(PROTOCOLS[provider].build_text_events(tokens)).replace(
        b"\n", line_end
    )
    async with connect_model(provider) as (server, model):
        server.replies = [
            Reply(raw=[payload[offset : offset + size] for offset in range(0, len(payload), size)])
        ]
        chunks = await collect_chunks(model)
    assert (join_text(chunks), chunks[-1]) == ("".join(tokens), Usage(11, len(tokens)))


async def test_reasoning_is_never_text(provider):
    tokens = ("<th", "ink>tag", "ged</", "think", ">\n\nYes", " <", "3")
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(tokens, thought="native ")]
        chunks = await collect_chunks(model)
    assert join_text(chunks) == "Yes <3"
    assert "".join(chunk.text for chunk in filter_by_type(Reasoning, chunks)) == "native tagged"


@pytest.mark.parametrize(
    ("ending", "code"), [("length", "reply_truncated"), ("filtered", "reply_filtered")]
)
async def test_a_reply_ended_by_a_limit_has_a_notice(provider, ending, code):
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(ending=ending)]
        chunks = await collect_chunks(model)
    assert join_text(chunks) == "Hello there."
    assert [notice.code for notice in filter_by_type(Notice, chunks)] == [code]


@pytest.mark.parametrize(
    ("status", "error_message", "code", "retryable"),
    [
        (429, "Slow down", "model_rate_limited", True),
        (429, "insufficient_quota", "model_unavailable", False),
        (500, "Oops", "model_unavailable", True),
        (529, "Overloaded", "model_unavailable", True),
        (504, "Deadline", "model_timeout", True),
        (401, "Who?", "model_unavailable", False),
        (400, "API key not valid.", "model_unavailable", False),
        (404, "No such model", "model_unavailable", False),
        (400, "Bad value", "model_refused", False),
        (400, "This model's maximum context length is 8192 tokens", "context_too_long", False),
        (400, "prompt is too long: 200001 tokens > 200000 maximum", "context_too_long", False),
        (400, "The input token count (9) exceeds the maximum", "context_too_long", False),
    ],
)
async def test_an_error_is_explained_once_and_quotes_nothing(
    provider, status, error_message, code, retryable, caplog
):
    caplog.set_level(logging.DEBUG)
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(status=status, error=f"{error_message} {PRIVATE_TEXT} {KEY}")]
        error = await capture_error(model, build_prompt(PRIVATE_TEXT))
    assert (error.code, error.retryable, len(server.requests)) == (code, retryable, 1)
    assert f"models.main: HTTP {status}" in error.detail
    log_text = "".join(traceback.format_exception(error)) + caplog.text
    assert "4111" not in log_text and KEY not in log_text


async def test_retry_after_is_seconds_or_a_date(provider):
    header_values = ["7", formatdate(time.time() + 3600, usegmt=True), "soon", "nan"]
    async with connect_model(provider) as (server, model):
        server.replies = [
            Reply(status=429, headers={"Retry-After": value}) for value in header_values
        ]
        retry_delays = [(await capture_error(model)).retry_after for _ in header_values]
    assert retry_delays == [7, pytest.approx(3600, abs=600), None, None]


async def test_a_rejected_file_has_its_own_error_code(provider):
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(status=400, error="Request contains an invalid argument.")]
        assert (await capture_error(model, build_prompt("See", PHOTO))).code == "media_rejected"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(then="drop"), "model_cut_off"),
        (Reply(then="end"), "model_cut_off"),
        (Reply(error=f"Overloaded {PRIVATE_TEXT}"), "model_unavailable"),
    ],
)
async def test_a_stream_that_fails_midway_is_an_error(provider, reply, code):
    received_chunks = []
    async with connect_model(provider) as (server, model):
        server.replies = [reply]
        error = await capture_error(model, received_chunks=received_chunks)
    assert (error.code, error.retryable, len(server.requests)) == (code, True, 1)
    assert join_text(received_chunks) == "Hello there." and "4111" not in str(error)


@pytest.mark.parametrize("body", [b"", b"<html>A login page</html>", b"data: {broken\n\n"])
async def test_a_body_that_is_not_a_reply_is_an_error(provider, body):
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(raw=(body,))]
        assert (await capture_error(model)).code in ("model_cut_off", "model_unavailable")


async def test_an_idle_stream_times_out(provider):
    async with connect_model(provider, timeout_seconds=1) as (server, model):
        server.replies = [Reply(then="hang")]
        assert (await capture_error(model)).code == "model_timeout"


@pytest.mark.parametrize("tokens", [(), ("Hello",)])
async def test_heartbeats_do_not_reset_the_timeout(provider, tokens):
    async with connect_model(provider, timeout_seconds=0.5) as (server, model):
        server.replies = [Reply(tokens, then="heartbeat", raw=None if tokens else ())]
        async with asyncio.timeout(30):
            assert (await capture_error(model)).code == "model_timeout"


async def test_cached_tokens_are_reported(provider):
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(cached_tokens=8)]
        assert filter_by_type(Usage, await collect_chunks(model)) == [Usage(11, 3, 8)]


async def test_a_server_that_is_down_is_unavailable(provider):
    async with connect_model(provider) as (_, model):
        pass
    error = await capture_error(model)
    await model.close()
    assert (error.code, error.retryable) == ("model_unavailable", True)


async def test_closing_the_stream_closes_the_request(provider):
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(then="hang")]
        stream = model.stream(build_prompt())
        assert await anext(stream) == "Hello"
        await stream.aclose()
        await asyncio.wait_for(server.abandoned.wait(), 30)


@pytest.mark.parametrize("reply", [Reply(then="hang"), Reply(then="hang", raw=(b"\n",))])
async def test_cancelling_closes_the_request(provider, reply):
    async with connect_model(provider) as (server, model):
        server.replies = [reply]
        task = asyncio.create_task(collect_chunks(model))
        while server.replies:
            await asyncio.sleep(0.05)
        task.cancel()
        await asyncio.wait_for(server.abandoned.wait(), 30)
        await asyncio.wait([task])
    assert task.cancelled()


async def test_a_stale_connection_does_not_fail_a_reply(provider):
    async with connect_model(provider) as (server, model):
        server.replies = [Reply(), Reply((), then="drop")]
        await collect_chunks(model)
        assert join_text(await collect_chunks(model)) == "Hello there."
    assert server.connections[0] is server.connections[1] is not server.connections[2]


async def test_only_the_named_variable_is_read(provider, monkeypatch):
    for name in (
        *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "GOOGLE_API_KEY"),
        *("GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GENAI_API_VERSION"),
    ):
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Extra: ambient")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_GENAI_CLIENT_MODE", "replay")
    async with connect_model(provider) as (server, model):
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(name, f"{server.url}/ambient")
        assert join_text(await collect_chunks(model)) == "Hello there."
    assert "ambient" not in str(server.headers)


async def test_a_missing_key_is_a_settings_error(provider, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    with pytest.raises(SettingsError, match=KEY_VARIABLE):
        async with connect_model(provider):
            pass
