"""Several servers on one PostgreSQL, S3 and Redis."""

import asyncio
import signal
from contextlib import AsyncExitStack

import pytest

from tests.support.cluster import format_storage_toml
from tests.support.process import ServerProcess
from tests.support.server import (
    ApiClient,
    ChatClient,
    build_settings,
    filter_events,
    get_reply_texts,
    wait_until,
)


@pytest.fixture
async def nodes(cluster, model, tmp_path):
    """Two processes, started together on an empty database, and one conversation seen from each."""
    agent = "input.merge_seconds = 60"
    (tmp_path / "vaiven.toml").write_text(
        build_settings(model, agent, extra_toml=format_storage_toml(cluster.create_storage()))
    )
    servers = [ServerProcess(tmp_path, "--data", name) for name in ("a", "b")]
    async with AsyncExitStack() as stack:
        await asyncio.gather(*map(stack.enter_async_context, servers))
        key = await servers[0].create_key()
        apis = [await stack.enter_async_context(ApiClient(server.url, key)) for server in servers]
        first = await apis[0].create_chat()
        yield servers[0], first, ChatClient(apis[1], first.id)


async def test_a_burst_merges_across_servers_and_streams_to_both(nodes, model):
    _, first_chat, second_chat = nodes
    model.enqueue_reply("draft", asyncio.Event())
    model.enqueue_reply("Half", asyncio.Event())
    await first_chat.send("one", files=[await second_chat.upload(b"PELICAN", "a.txt")])
    events = await second_chat.read_events_until("text.delta")
    await second_chat.send("two")
    events += await second_chat.read_events_until("text.delta")
    await second_chat.api.post(f"{second_chat.path}/stop")
    events += await second_chat.read_events_until()

    assert (
        get_reply_texts(events) == get_reply_texts(await first_chat.read_events_until()) == ["Half"]
    )
    assert "PELICAN" in model.get_user_text()
    assert model.get_user_text().endswith("one\ntwo")
    await wait_until(lambda: model.cancelled_count == 2)


async def test_without_redis_nothing_is_lost(nodes, model, cluster):
    _, first_chat, second_chat = nodes
    cluster.redis.kill()
    try:
        model.enqueue_reply("draft", asyncio.Event())
        await first_chat.send("one")
        await wait_until(lambda: model.requests)
        assert get_reply_texts(await second_chat.send_and_wait("two")) == ["Hello there."]
    finally:
        await asyncio.to_thread(cluster.redis.start)
    model.enqueue_reply("live again", asyncio.Event())
    await asyncio.sleep(1)
    await first_chat.send("three")
    assert get_reply_texts(await second_chat.read_events_until("text.delta")) == ["live again"]


async def test_a_server_that_stalls_and_wakes_cannot_write_a_second_reply(nodes, model):
    server, first_chat, second_chat = nodes
    resume_stale, resume_fresh = asyncio.Event(), asyncio.Event()
    model.enqueue_reply("stale", resume_stale)
    model.enqueue_reply("fresh", resume_fresh)
    await first_chat.send("one")
    events = await second_chat.read_events_until("text.delta")
    server.process.send_signal(signal.SIGSTOP)
    resume_stale.set()
    events += await second_chat.read_events_until("text.delta")
    server.process.send_signal(signal.SIGCONT)
    await asyncio.sleep(1)
    resume_fresh.set()
    events += await second_chat.read_events_until()

    assert get_reply_texts(events) == ["fresh"]
    assert len(filter_events("reply.superseded", events)) == 1
    assert [message["parts"][0]["text"] for message in await first_chat.messages()] == [
        "one",
        "fresh",
    ]
