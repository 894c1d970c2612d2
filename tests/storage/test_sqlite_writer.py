"""The model may start before a message is synced to disk, but clients see it only afterwards."""

import asyncio
import os
import threading

from tests.support.internals import get_store
from tests.support.server import get_status_and_code, wait_until
from vaiven.store import keys


async def test_nothing_is_acknowledged_or_shown_before_the_disk_has_it(
    start_server, model, monkeypatch
):
    chat, sync_allowed, original_sync = (
        await (await start_server()).create_chat(),
        threading.Event(),
        os.fdatasync,
    )
    monkeypatch.setattr("os.fdatasync", lambda file: (sync_allowed.wait(30), original_sync(file)))
    early_subscriber = asyncio.create_task(chat.read_events_until("message.accepted", "text.delta"))
    post_task = asyncio.create_task(chat.post("Hi"))
    await wait_until(lambda: model.requests)
    late_subscriber = asyncio.create_task(chat.read_events_until("message.accepted", "text.delta"))
    list_task = asyncio.create_task(chat.messages())

    done, pending = await asyncio.wait(
        [early_subscriber, post_task, late_subscriber, list_task], timeout=0.3
    )
    sync_allowed.set()
    assert not done
    await asyncio.gather(*pending)
    assert post_task.result().status_code == 202


async def test_after_a_failed_sync_nothing_is_acknowledged_and_the_server_is_not_ready(
    start_server, monkeypatch
):
    chat = await (await start_server()).create_chat()
    with monkeypatch.context() as patched:
        patched.setattr("os.fdatasync", lambda _: os.fsync(10**6))
        assert get_status_and_code(await chat.post("Hi", id="a")) == (503, "storage_unavailable")
    for response in (await chat.post("Hi", id="a"), await chat.api.get("/ready")):
        assert get_status_and_code(response) == (503, "storage_unavailable")


async def test_the_log_stays_small_under_steady_writes(start_server):
    engine = (await start_server()).engine
    database = get_store(engine).database

    async def write_keys():
        for _ in range(500):
            await database.write(keys.create_key, "support", 0)

    await asyncio.gather(*(write_keys() for _ in range(8)))
    assert len(database.run(keys.list_keys)) == 4000
    assert (engine.data / "vaiven.db-wal").stat().st_size < 2_000_000
