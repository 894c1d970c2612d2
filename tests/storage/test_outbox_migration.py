"""Migration 0003 keeps 0.1.0's deliveries, and derives each conversation's destination."""

import sqlite3
from contextlib import closing

from sqlalchemy import select, text

from tests.storage.test_release_compatibility import RELEASE
from vaiven.core.channels import Destination
from vaiven.core.settings.server import StorageSettings
from vaiven.store import conversations, schema
from vaiven.store.database import Database
from vaiven.store.outbox import deliveries

CONVERSATION = "0edd14eadc5f16a74d09e764"


def migrate_released_rows(storage, data_directory, table_names, statements=()):
    """Copy 0.1.0's tables into a database at its schema, and migrate it."""
    with (
        closing(Database(StorageSettings(**storage), data_directory)) as database,
        closing(sqlite3.connect(f"file:{RELEASE}/data/vaiven.db?immutable=1", uri=True)) as source,
        database.engine.begin() as connection,
    ):
        schema.migrate_schema(connection, "0002")
        source.row_factory = sqlite3.Row
        for name in ("conversations", "messages", *table_names):
            for row in map(dict, source.execute(f"SELECT * FROM {name}")):
                columns, values = ", ".join(f'"{key}"' for key in row), ", :".join(row)
                connection.execute(text(f"INSERT INTO {name} ({columns}) VALUES (:{values})"), row)
        for statement in statements:
            connection.exec_driver_sql(statement)
        schema.migrate_schema(connection)
        return conversations.find_conversation(connection, CONVERSATION), connection.execute(
            select(deliveries)
        ).all()


def test_pending_deliveries_and_open_turns_are_kept(storage, tmp_path):
    record, rows = migrate_released_rows(storage, tmp_path, ["chats", "deliveries"])
    assert (record.channel, record.address) == ("support/telegram", '["1001","424242:1001:6","en"]')
    [turn] = record.state.turns
    assert (turn.number, turn.destination) == (3, Destination(record.channel, record.address))
    assert [(row.turn, row.failures, row.error) for row in rows] == [(2, 1, None)]


def test_a_chat_without_deliveries_gets_its_destination(storage, tmp_path):
    record, rows = migrate_released_rows(storage, tmp_path, ["chats"])
    assert (record.channel, record.address, rows) == ("support/telegram", '["1001"]', [])


def test_an_open_webhook_turn_does_not_replace_the_chat(storage, tmp_path):
    statement = "UPDATE deliveries SET channel = 'support/webhook', address = 'url' WHERE turn = 3"
    record, _ = migrate_released_rows(storage, tmp_path, ["chats", "deliveries"], [statement])
    assert record.channel == "support/telegram"
    assert record.state.turns[0].destination == Destination("support/webhook", "url")


def test_an_undelivered_failed_turn_keeps_its_destination_for_a_retry(storage, tmp_path):
    state = '{"opened": 2, "failed": {"number": 2, "size": 1, "last_arrival": 0}}'
    statements = [
        "DELETE FROM deliveries WHERE turn = 3",
        f"UPDATE conversations SET state = '{state}' WHERE id = '{CONVERSATION}'",
    ]
    record, [row] = migrate_released_rows(storage, tmp_path, ["chats", "deliveries"], statements)
    assert record.state.failed.destination == Destination(row.channel, row.address)
