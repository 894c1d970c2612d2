"""Data from earlier versions must open without loss. `stored/` is append-only.

`python -m tests.storage.write_stored` adds a directory for the current format.
"""

import json
import shutil

import pytest

from tests.storage.write_stored import STORED_DIRECTORY, fetch_history_snapshot
from tests.support.cluster import format_storage_toml
from tests.support.internals import get_store
from tests.support.server import ChatClient, get_reply_texts
from vaiven.store import calls


@pytest.mark.parametrize(
    "kind", ["data directory", pytest.param("PostgreSQL dump", marks=pytest.mark.cluster)]
)
@pytest.mark.parametrize(
    "version_directory", sorted(STORED_DIRECTORY.iterdir()), ids=lambda directory: directory.name
)
async def test_stored_data_opens_and_its_conversation_continues(
    start_server, model, tmp_path, request, version_directory, kind
):
    shutil.copytree(version_directory / "data", tmp_path / "data")
    expected, storage = (
        json.loads((version_directory / "expected.json").read_text(encoding="utf-8")),
        {},
    )
    if kind == "PostgreSQL dump":
        (tmp_path / "data" / "vaiven.db").unlink()
        cluster = request.getfixturevalue("cluster")
        storage = {"database": cluster.create_storage()["database"]}
        name = storage["database"].rpartition("/")[2]
        cluster.run_postgres_tool(
            "psql", "-v", "ON_ERROR_STOP=1", "-f", str(version_directory / "postgresql.sql"), name
        )
    site = await start_server(extra_toml=format_storage_toml(storage))
    chat = ChatClient(await site.create_client(expected["key"]), expected["conversation"])

    # The last turn was interrupted, and is recovered now.
    assert get_reply_texts(await chat.read_events_until(turn=4)) == [
        *expected["replies"],
        "Hello there.",
    ]
    assert (await fetch_history_snapshot(chat))[:-1] == expected["messages"]
    assert "PELICAN" in str(model.requests[0])
    tool_calls = get_store(site.engine).database.run(calls.list_calls, chat.id, 1, 4)
    assert [(call.tool, call.result) for call in tool_calls] == [("stock", "3 in stock")]
