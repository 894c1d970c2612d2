"""Writes a data directory and a PostgreSQL dump in the current format, for upgrade tests."""

import asyncio
import json
import os
import re
import shutil
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from tests.support.cluster import run_cluster
from tests.support.files import create_image
from tests.support.internals import get_store
from tests.support.scripted import ScriptedModel
from tests.support.server import InProcessServer, build_settings, get_reply_texts, serve_asgi_app
from tests.support.vendor_servers.connect import KEY_VARIABLE
from tests.support.vendor_servers.server import KEY
from vaiven import create_app
from vaiven.core.settings.server import StorageSettings
from vaiven.settings_file import parse_settings
from vaiven.store import backup

STORED_DIRECTORY = Path(__file__).parent / "stored"
TOOL = '[tools.stock]\ntype = "python"\nfunction = "tests.storage.write_stored:stock"'


def stock(part: str) -> str:
    """Units in stock."""
    return "3 in stock"


async def fetch_history_snapshot(chat):
    """Return the messages, with each file's URL replaced by its downloaded size."""
    messages = await chat.messages()
    for part in (part for message in messages for part in message["parts"] if "url" in part):
        part["url"] = len((await chat.api.get(part["url"])).raise_for_status().content)
    return messages


async def populate_conversation(site, model):
    chat = await site.create_chat(user="ana", variables={"plan": "año"})
    model.enqueue_reply(calls=(("stock", {"part": "chain"}),))
    model.enqueue_reply("Tres, ¡sí!", image=create_image("3"))
    events = await chat.send_and_wait(
        "¿Cuántas?", files=[await chat.upload(b"PELICAN", "报告.txt")]
    )
    feedback_path = f"{chat.path}/messages/{events[-1]['reply']}/feedback"
    await chat.api.post(feedback_path, json={"feedback": "positive"})
    model.enqueue_reply("Cut", then="end")
    events += await chat.send_and_wait("This fails")
    for question in ("This is stopped", "This is cut off"):
        model.enqueue_reply("Half", asyncio.Event())
        await chat.send(question)
        draft_events = await chat.read_events_until("text.delta")
        if question.endswith("stopped"):
            await chat.api.post(f"{chat.path}/stop")
            events += draft_events + await chat.read_events_until()
    expected = {"key": chat.api.bearer, "conversation": chat.id, "replies": get_reply_texts(events)}
    return expected | {"messages": await fetch_history_snapshot(chat)}


async def main(temp_directory):
    os.environ[KEY_VARIABLE] = KEY
    async with ScriptedModel() as model, AsyncExitStack() as stack:
        settings = build_settings(
            model, 'tools = ["stock"]\noutput.show_tool_status = true', extra_toml=TOOL
        )
        app = create_app(parse_settings(settings), temp_directory / "data")
        site = InProcessServer(app, await stack.enter_async_context(serve_asgi_app(app)), stack)
        expected = await populate_conversation(site, model)
        revision = text("SELECT version_num FROM alembic_version")
        output_directory = STORED_DIRECTORY / get_store(app.engine).database.run(
            lambda c: c.scalar(revision)
        )
    output_directory.mkdir(parents=True)
    shutil.copytree(
        temp_directory / "data",
        output_directory / "data",
        ignore=shutil.ignore_patterns("*.lock", "scratch"),
    )
    (output_directory / "expected.json").write_text(
        json.dumps(expected, indent=1, ensure_ascii=False), encoding="utf-8"
    )
    with run_cluster() as cluster:
        database = cluster.create_storage()["database"]
        await backup.restore_backup(
            output_directory / "data", StorageSettings(database=database), temp_directory / "other"
        )
        dump = cluster.run_postgres_tool(
            "pg_dump", "--no-owner", database.rpartition("/")[2]
        ).stdout
    # Older versions of psql do not know these two commands.
    (output_directory / "postgresql.sql").write_bytes(
        re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)
    )


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        asyncio.run(main(Path(directory)))
