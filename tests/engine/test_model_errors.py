import asyncio
import logging

import pytest

from tests.support.server import build_settings, filter_events, get_reply_texts, get_status_and_code
from tests.support.vendor_servers.server import KEY, Reply
from vaiven import retry
from vaiven.agents.agent import Agent

RETRY_IMMEDIATELY = {"Retry-After": "0"}


@pytest.fixture
def retry_delays(monkeypatch):
    """The requested retry delays, in seconds. No time is spent sleeping."""
    delays, sleep = [], asyncio.sleep

    class FakeAsyncio:
        @staticmethod
        async def sleep(seconds):
            delays.append(seconds)
            await sleep(0)

    monkeypatch.setattr(retry, "asyncio", FakeAsyncio)
    return delays


@pytest.mark.parametrize(
    ("replies", "code"),
    [
        ([Reply(status=500, error="boom at /srv/secret")] * 3, "model_unavailable"),
        (
            [Reply(status=429, error="slow down", headers=RETRY_IMMEDIATELY)] * 3,
            "model_rate_limited",
        ),
        ([Reply(status=429, headers={"Retry-After": "3600"})], "model_rate_limited"),
        ([Reply(())], "model_empty"),
        ([Reply(("  ", "\n"))], "model_empty"),
        ([Reply(("Half",), then="drop")], "model_cut_off"),
        ([Reply(("Half",), then="end")], "model_cut_off"),
        ([Reply(("Half",), then="hang")], "model_timeout"),
    ],
)
async def test_a_failed_reply_names_its_cause_and_can_be_retried(
    start_server, model, caplog, retry_delays, replies, code
):
    caplog.set_level(logging.DEBUG, "vaiven")
    chat = await (await start_server(capabilities="timeout_seconds = 1")).create_chat()
    model.replies += replies
    failure_event = (await chat.send_and_wait("my private question"))[-1]

    assert (failure_event["type"], failure_event["code"]) == ("reply.failed", code)
    assert "secret" not in failure_event["message"]
    assert len(model.requests) == len(replies)
    assert "failed" in caplog.text
    assert "my private question" not in caplog.text
    assert KEY not in caplog.text

    assert (await chat.api.post(f"{chat.path}/retry")).status_code == 202
    assert get_reply_texts(await chat.read_events_until()) == ["Hello there."]
    assert [m.get("status") for m in await chat.messages()] == [None, "completed"]
    assert get_status_and_code(await chat.api.post(f"{chat.path}/retry")) == (
        409,
        "nothing_to_retry",
    )


async def test_retry_after_is_honoured_before_the_first_token(start_server, model, retry_delays):
    chat = await (await start_server()).create_chat()
    model.replies += [Reply(status=429, headers={"Retry-After": "7"}), Reply(status=503)]
    events = await chat.send_and_wait("Hi")

    assert get_reply_texts(events) == ["Hello there."]
    assert len(filter_events("reply.started", events)) == 1
    assert retry_delays == [7, 2]


async def test_a_model_that_is_down_fails_the_reply_not_the_server(
    start_server, model, retry_delays, unused_tcp_port
):
    settings = build_settings(model).replace(model.url, f"http://127.0.0.1:{unused_tcp_port}/v1")
    failure_event = (
        await (await (await start_server(settings=settings)).create_chat()).send_and_wait("Hi")
    )[-1]

    assert failure_event["code"] == "model_unavailable"
    assert "127.0.0.1" not in failure_event["message"]


async def test_the_fallback_answers_if_a_server_sends_only_heartbeats(start_server, model):
    extra_toml = model.build_toml("spare")
    site = await start_server(
        'fallback_model = "spare"', capabilities="timeout_seconds = 0.5", extra_toml=extra_toml
    )
    model.enqueue_reply(raw=(), then="heartbeat")
    async with asyncio.timeout(30):
        assert get_reply_texts(await (await site.create_chat()).send_and_wait("Hi")) == [
            "Hello there."
        ]


async def test_after_a_failure_the_user_messages_are_joined_by_a_note(start_server, model):
    chat = await (await start_server()).create_chat()
    model.enqueue_reply("Half", then="end")
    await chat.send_and_wait("one")
    await chat.send_and_wait("two")

    assert [m["role"] for m in model.requests[-1]["messages"]] == ["system", "user"]
    first, note, second = model.get_user_text().split("\n\n")
    assert (first, second) == ("one", "two") and "failed" in note


async def test_a_prompt_that_the_server_finds_too_long_is_sent_again_shorter(start_server, model):
    chat = await (await start_server(capabilities="context_tokens = 8000")).create_chat()
    model.enqueue_reply(status=400, error="This model's maximum context length is 4096 tokens")
    text = "\n".join(f"Line {n} of a long file about nothing." for n in range(5000))
    events = await chat.send_and_wait(
        "Summarise", files=[await chat.upload(text.encode(), "long.txt")]
    )

    assert get_reply_texts(events) == ["Hello there."]
    assert len(model.get_user_text(1)) < 0.6 * len(model.get_user_text(0))


async def test_an_attempt_that_dies_unexpectedly_does_not_hang_its_turn(start_server, monkeypatch):
    async def raise_cancelled(agent, attempt):
        raise asyncio.CancelledError

    chat = await (await start_server()).create_chat()
    with monkeypatch.context() as patch:
        patch.setattr(Agent, "generate_reply", raise_cancelled)
        assert (await chat.send_and_wait("one"))[-1]["code"] == "agent_failed"
    assert get_reply_texts(await chat.send_and_wait("two")) == ["Hello there."]
