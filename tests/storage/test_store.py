"""The database, the files and the bus: the same tests for one machine and for a cluster."""

import asyncio
import sqlite3
import time
from contextlib import closing
from unittest.mock import AsyncMock

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, func, select, text

import vaiven.surfaces.registry  # noqa: F401 (surfaces declare tables of their own)
from tests.support.cluster import format_storage_toml
from tests.support.internals import get_services, get_store
from tests.support.server import FakeClock, get_reply_texts, get_status_and_code, wait_until
from vaiven import Engine, SettingsError
from vaiven.core.events import TextDelta
from vaiven.core.settings.server import StorageSettings
from vaiven.engine import maintenance
from vaiven.store import leases, quotas, schema, tables
from vaiven.store.bus import ResyncRequired, TextPublished
from vaiven.store.database import Database
from vaiven.store.store import Store, open_database


@pytest.fixture
def store(storage, tmp_path):
    with closing(Store(StorageSettings(**storage), tmp_path / "data", time.time)) as resource:
        yield resource


@pytest.mark.parametrize("initial_revision", [None, "0001", "head"])
def test_a_new_and_a_migrated_database_have_the_schema_that_the_code_uses(
    storage, tmp_path, initial_revision
):
    settings = StorageSettings(**storage)
    if initial_revision:
        with (
            closing(Database(settings, tmp_path)) as old_database,
            old_database.engine.begin() as connection,
        ):
            schema.migrate_schema(connection, initial_revision)
    with (
        closing(open_database(settings, tmp_path)) as resource,
        resource.engine.begin() as connection,
    ):
        migration_context = MigrationContext.configure(connection)
        assert compare_metadata(migration_context, tables.metadata) == []
        assert migration_context.get_current_revision() == schema.REVISION


def test_another_programs_table_is_not_adopted(storage, tmp_path):
    settings = StorageSettings(**storage)
    with (
        closing(Database(settings, tmp_path)) as other_database,
        other_database.engine.begin() as connection,
    ):
        connection.execute(text("CREATE TABLE keys (name text)"))
    with pytest.raises(SettingsError, match=r"keys.* already exists"):
        open_database(settings, tmp_path)


def test_a_database_from_a_newer_version_is_left_alone(store, storage, tmp_path):
    store.database.run(lambda c: c.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(SettingsError, match="newer"):
        open_database(StorageSettings(**storage), tmp_path / "data")


async def test_files_are_kept_fetched_and_deleted(store):
    for key in ("c1/a", "c1/a.r.txt", "c1/b", "c10/a"):
        (source := store.scratch_directory / "new").write_text(key)
        await store.blobs.put_blob(key, source)
    await store.blobs.evict_cache(0)
    assert (await store.blobs.get_path("c1/a")).read_text() == "c1/a"

    for delete_arguments, deleted_key, retained_key in (
        (("c1", "a"), "c1/a.r.txt", "c1/b"),
        (("c1",), "c1/b", "c10/a"),
    ):
        await store.blobs.delete_blobs(*delete_arguments)
        assert (await store.blobs.get_path(retained_key)).read_text() == retained_key
        with pytest.raises(FileNotFoundError):
            await store.blobs.get_path(deleted_key)


async def test_the_bus_drops_text_after_a_gap_and_bounds_a_slow_listener(store):
    bus = store.bus
    with bus.subscribe("c") as subscription:
        for offset in [*range(10_000), 20_000]:
            bus.publish("c", TextPublished(1, offset, TextDelta(1, "r", "x")))
        items = await subscription.take_items()

    assert isinstance(items[0], ResyncRequired)
    assert len(items) <= 256
    assert bus.drafts["c"].text == "x" * 10_000


def test_a_lease_has_one_holder_until_it_expires(store):
    attempts = [("a", 0), ("b", 4), ("a", 4), ("b", 8), ("b", 10), ("a", 11)]
    acquired = [
        store.database.run(leases.acquire_lease, "job", node, now, 5) for node, now in attempts
    ]
    assert acquired == [True, False, True, False, True, False]


async def test_a_quota_admits_exactly_its_limit_however_many_ask_at_once(store):
    quota = quotas.Quota("q", 5, 60, "No more.")
    charges = [store.database.write(quotas.charge_quotas, [quota], 0) for _ in range(30)]
    assert (await asyncio.gather(*charges, return_exceptions=True)).count(None) == 5


def count_stored_rows(site):
    def count_rows(connection):
        conversation_tables = [
            table for table in tables.metadata.sorted_tables if "conversation" in table.c
        ]
        return sum(
            connection.scalar(select(func.count()).select_from(table))
            for table in conversation_tables
        )

    return get_store(site.engine).database.run(count_rows)


async def test_deleting_a_user_removes_their_files_and_text_and_nobody_elses(start_server, storage):
    site = await start_server(extra_toml=format_storage_toml(storage))
    blobs, keys = get_store(site.engine).blobs, {}
    for user in ("bea", "ana/1"):
        row_count = count_stored_rows(site)
        chat = await site.create_chat(user=user)
        await chat.send_and_wait("Hi", files=[file := await chat.upload(b"words", "a.txt")])
        record = await (await site.engine.conversation(chat.id)).get_file(file)
        keys[user] = (record.key, record.get_text_key(record.reading.reader))

    assert (await chat.api.delete("/api/agents/support/users/ana/1")).json() == {"conversations": 1}
    assert count_stored_rows(site) == row_count
    for retained_key, deleted_key in zip(keys["bea"], keys["ana/1"], strict=True):
        assert (await blobs.get_path(retained_key)).read_text() == "words"
        with pytest.raises(FileNotFoundError):
            await blobs.get_path(deleted_key)


@pytest.mark.parametrize("retention", ["", "retention_days = 30"])
async def test_the_sweep_deletes_only_unsent_uploads_unless_retention_is_set(
    start_server, storage, retention
):
    clock = FakeClock()
    site = await start_server(extra_toml=format_storage_toml(storage) + retention, clock=clock)
    chat = await site.create_chat()
    unsent_file_id, sent_file_id = [
        await chat.upload(b"words", name) for name in ("a.txt", "b.txt")
    ]
    await chat.send_and_wait(files=[sent_file_id])

    async def check_files_after_sweep(days):
        clock.now += days * 86400
        await maintenance.delete_expired_data(get_services(site.engine))
        return [
            (await chat.api.get(f"{chat.path}/files/{file}")).is_success
            for file in (unsent_file_id, sent_file_id)
        ]

    assert await check_files_after_sweep(0.9) == [True, True]
    assert await check_files_after_sweep(1) == [False, True]
    assert await check_files_after_sweep(3650) == [False, not retention]


async def test_a_second_server_on_the_same_directory_is_refused(start_server):
    site = await start_server()
    with pytest.raises(SettingsError, match="another Vaivén is using"):
        await Engine(site.engine.settings, site.engine.data).start()


async def test_a_full_disk_refuses_the_message_and_never_acknowledges_it(start_server):
    site = await start_server()
    chat, write = await site.create_chat(), get_store(site.engine).database.write
    await write(lambda connection: connection.execute(text("PRAGMA max_page_count = 1")).all())
    response = await chat.post("x" * 90_000, id="a")

    assert get_status_and_code(response) == (503, "storage_unavailable")
    assert "retry-after" in response.headers
    assert await chat.messages() == []
    await write(
        lambda connection: connection.execute(text("PRAGMA max_page_count = 9999999")).all()
    )
    assert get_reply_texts(await chat.send_and_wait("Hi", id="a")) == ["Hello there."]


async def test_on_a_full_disk_delete_changes_nothing_and_ready_fails(start_server):
    site = await start_server()
    chat = await site.create_chat()
    await chat.send_and_wait("Read", files=[await chat.upload(b"my notes", "notes.txt")])
    file_url = (await chat.messages())[0]["parts"][0]["url"]

    def fail_commit(connection):
        if connection.connection.driver_connection.in_transaction:
            connection.connection.driver_connection.rollback()
            raise sqlite3.OperationalError("database or disk is full")

    engine = get_store(site.engine).database.engine
    event.listen(engine, "commit", fail_commit)
    assert get_status_and_code(await chat.api.delete(chat.path)) == (503, "storage_unavailable")
    assert (await chat.api.get(file_url)).content == b"my notes"
    assert get_status_and_code(await chat.api.get("/ready")) == (503, "storage_unavailable")
    event.remove(engine, "commit", fail_commit)
    assert (await chat.api.get("/ready")).status_code == 200


async def test_the_sweep_deletes_files_that_a_deletion_could_not(start_server, monkeypatch):
    site = await start_server()
    chat, services = await site.create_chat(), get_services(site.engine)
    await chat.send_and_wait("Read", files=[await chat.upload(b"my notes", "notes.txt")])
    with monkeypatch.context() as patch:
        patch.setattr(services.store.blobs, "delete_blobs", AsyncMock(side_effect=OSError))
        assert (await chat.api.delete(chat.path)).is_success
    assert (file_directory := site.engine.data / "files" / chat.id).exists()
    await maintenance.delete_expired_data(services)
    assert not file_directory.exists()


async def test_past_capacity_new_work_gets_503_and_running_work_goes_on(start_server, model):
    site = await start_server(
        extra_toml="[limits]\nactive_conversations = 1\nevent_streams = 1", clock=FakeClock()
    )
    first, second = await site.create_chat(), await site.create_chat()
    model.enqueue_reply("busy", asyncio.Event())
    await first.send("one")
    await wait_until(lambda: model.requests)

    assert get_status_and_code(await second.post("two")) == (503, "overloaded")
    assert get_reply_texts(await first.send_and_wait("more")) == ["Hello there."]
    await wait_until(lambda: get_store(site.engine).bus.subscriber_count == 0)
    async with first.api.stream("GET", f"{first.path}/events"):
        assert get_status_and_code(await second.api.get(f"{second.path}/events")) == (
            503,
            "overloaded",
        )
