"""Replies that are withdrawn, stopped or superseded: what remains, and what the model is told."""

import asyncio

import pytest

from tests.support.files import create_image
from tests.support.internals import get_store
from tests.support.server import filter_events
from tests.support.vendor_servers.server import Reply
from vaiven.agents.trace import sum_token_usage
from vaiven.store import messages

REASONING_TOKENS = ("The user ", "secretly wants", 0.05, "\n</th", "ink>\n\n", "Yes", ".")
COMPLETION = {"model": "support", "messages": [{"role": "user", "content": "Hi"}]}


async def wait_for_requests(site, chat):
    reply = (await chat.messages())[-1]["id"]
    read = get_store(site.engine).database.read
    async with asyncio.timeout(20):
        while not (trace := await read(messages.get_reply_trace, chat.id, reply)).requests:
            await asyncio.sleep(0.01)
    return trace.requests


async def test_unopened_reasoning_is_withdrawn_and_then_never_shown(start_server, model):
    site = await start_server()
    chat, release = await site.create_chat(), asyncio.Event()
    model.enqueue_reply(*REASONING_TOKENS[:2], release, *REASONING_TOKENS[3:])
    model.enqueue_reply(*REASONING_TOKENS)
    await chat.send("Hi")
    await chat.read_events_until("text.delta")
    release.set()
    events = await chat.read_events_until()
    assert [event.get("retracted") for event in filter_events("reply.superseded", events)] == [True]
    assert events[-1]["text"] == "Yes."
    assert len(model.requests) == 1
    assert "secretly" in str((await wait_for_requests(site, chat))[0].reasoning)

    events = await chat.send_and_wait("Again")
    assert events[-1]["text"] == "Yes."
    assert "secretly" not in str([events, await chat.messages(), model.requests])
    assert not filter_events("reply.superseded", events)


async def test_detected_reasoning_stays_hidden_after_a_restart_and_a_stop(start_server, model):
    site = await start_server()
    model.enqueue_reply(*REASONING_TOKENS)
    await (await site.create_chat()).send_and_wait("Hi")
    await site.engine.close()

    chat = await (await start_server()).create_chat()
    model.enqueue_reply(*REASONING_TOKENS[:2], asyncio.Event())
    model.enqueue_reply(*REASONING_TOKENS)
    await chat.send("Hi")
    async with asyncio.timeout(20):
        while len(model.requests) < 2:
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.2)  # The buffered reasoning produces no event to wait for.
    await chat.api.post(f"{chat.path}/stop")
    events = [*await chat.read_events_until(), *await chat.send_and_wait("Again")]
    assert events[-1]["text"] == "Yes."
    assert "secretly" not in str([events, await chat.messages()])


async def test_a_reply_that_fails_after_its_reasoning_is_requested_again(start_server, model):
    chat = await (await start_server()).create_chat()
    model.enqueue_reply("secretly", "</think>", "Ye", then="end")
    model.enqueue_reply(*REASONING_TOKENS)
    assert (await chat.send_and_wait("Hi"))[-1]["text"] == "Yes."


async def test_streaming_resumes_if_the_model_does_not_reason_first(start_server, model):
    chat = await (await start_server()).create_chat()
    model.enqueue_reply(*REASONING_TOKENS)
    for _ in range(4):
        await chat.send_and_wait("Hi")
    model.enqueue_reply("Streamed", asyncio.Event())
    await chat.send("Hi")
    async with asyncio.timeout(20):
        assert (await chat.read_events_until("text.delta"))[-1]["text"] == "Streamed"


async def test_a_whole_chat_completion_has_no_unopened_reasoning(start_server, model):
    api = await (await start_server()).create_key_client()
    model.enqueue_reply(*REASONING_TOKENS)
    completion = (await api.post("/v1/chat/completions", json=COMPLETION)).json()
    assert completion["choices"][0]["message"]["content"] == "Yes."


async def test_a_streamed_chat_completion_continues_after_a_withdrawal(start_server, model):
    api = await (await start_server()).create_key_client()
    model.enqueue_reply(*REASONING_TOKENS)
    model.enqueue_reply(*REASONING_TOKENS)
    request = COMPLETION | {"stream": True}
    first, second = [(await api.post("/v1/chat/completions", json=request)).text for _ in range(2)]
    assert "Yes" in first and "error" not in first
    assert "Yes" in second and "secretly" not in second


@pytest.mark.parametrize("tokens", [(), ("Ordering",)])
async def test_the_model_is_told_that_a_reply_was_stopped(start_server, model, tokens):
    chat = await (await start_server()).create_chat()
    model.replies.append(Reply((*tokens, asyncio.Event())))
    await chat.send("Order it")
    await chat.read_events_until("text.delta" if tokens else "reply.started")
    while not model.requests:
        await asyncio.sleep(0.01)
    await chat.api.post(f"{chat.path}/stop")
    await chat.read_events_until()
    await chat.send_and_wait("When do you open?")
    prompt = str(model.requests[-1]["messages"])
    assert prompt.index("Order it") < prompt.index("stopped") < prompt.index("When do you open?")


@pytest.mark.parametrize("interruptions", ["stop", "merge", "merge stop"])
async def test_an_interrupted_reply_keeps_its_token_usage(start_server, model, interruptions):
    site = await start_server("input.merge_seconds = 60")
    chat = await site.create_chat()
    model.enqueue_reply(calls=(("lookup", {}),))
    for _ in interruptions.split():
        model.enqueue_reply("One two three four", asyncio.Event())
    await chat.send("Hi")
    for interruption in interruptions.split():
        await chat.read_events_until("text.delta")
        await (chat.send("More") if interruption == "merge" else chat.api.post(f"{chat.path}/stop"))
    await chat.read_events_until()
    requests = await wait_for_requests(site, chat)
    reported, *later = requests
    assert (reported.input_tokens, len(later)) == (11, len(model.requests) - 1)
    for request in later[: len(interruptions.split())]:
        assert request.estimated
        assert request.input_tokens > 11 and 4 <= request.output_tokens <= 8
    assert sum_token_usage(requests).input_tokens > 22


async def test_an_image_description_has_no_unopened_reasoning(start_server, model):
    agent = 'input = { attachments = "system", vision_model = "main" }'
    chat = await (await start_server(agent, capabilities='accepts = ["image"]')).create_chat()
    model.enqueue_reply("secretly", "</think>", "A red bicycle")
    await chat.send_and_wait("Look", files=[await chat.upload(create_image("A"), "a.png")])
    assert "A red bicycle" in model.get_user_text() and "secretly" not in model.get_user_text()
