import asyncio
import signal
import subprocess
import sys

import pytest

from tests.support.cluster import format_storage_toml
from tests.support.process import run_vaiven
from tests.support.server import (
    ApiClient,
    ChatClient,
    build_settings,
    get_reply_texts,
    serve_asgi_app,
)
from vaiven import create_app
from vaiven.store import keys

pytestmark = pytest.mark.slow


def strip_urls(messages):
    return [m | {"parts": [part | {"url": None} for part in m["parts"]]} for m in messages]


async def test_a_backup_taken_while_serving_moves_to_the_other_kind_of_storage(
    start_server, model, storage, cluster, tmp_path
):
    site = await start_server(extra_toml=format_storage_toml(storage))
    chat = await (await site.create_visitor_client(user="ana")).create_chat()
    await chat.send_and_wait("Read año", files=[await chat.upload(b"PELICAN", "a.txt")])
    model.enqueue_reply("cut off", asyncio.Event())
    await chat.send("And now?")
    await chat.read_events_until("text.delta")
    original_messages = await chat.messages()

    backup_result = await run_vaiven("backup", "--data", "data", "saved", cwd=tmp_path)
    assert (backup_result.returncode, backup_result.stderr) == (0, "")
    other_settings_path = tmp_path / "other.toml"
    other_settings_path.write_text(
        build_settings(
            model, extra_toml=format_storage_toml({} if storage else cluster.create_storage())
        )
    )
    restore_arguments = ("restore", "--config", other_settings_path, "--data", "moved", "saved")
    assert (await run_vaiven(*restore_arguments, cwd=tmp_path)).stderr == ""
    assert (
        "already has conversations" in (await run_vaiven(*restore_arguments, cwd=tmp_path)).stderr
    )

    async with (
        serve_asgi_app(create_app(other_settings_path, tmp_path / "moved")) as url,
        ApiClient(url, chat.api.bearer) as api,
    ):
        restored_chat = ChatClient(api, chat.id)
        assert (
            get_reply_texts(await restored_chat.read_events_until(turn=2)) == ["Hello there."] * 2
        )
        restored_messages = await restored_chat.messages()
        assert strip_urls(restored_messages[:3]) == strip_urls(original_messages)
        assert (await api.get(restored_messages[0]["parts"][0]["url"])).content == b"PELICAN"
        assert "PELICAN" in str(model.requests[-1])


async def test_restore_lists_the_keys_that_become_valid_again(model, tmp_path):
    (tmp_path / "vaiven.toml").write_text(build_settings(model))
    revoked_before, revoked_after = [
        (await run_vaiven("keys", "create", "support", cwd=tmp_path)).stdout.strip()
        for _ in range(2)
    ]
    await run_vaiven("keys", "revoke", revoked_before, cwd=tmp_path)
    await run_vaiven("backup", "saved", cwd=tmp_path)
    await run_vaiven("keys", "revoke", revoked_after, cwd=tmp_path)

    output = (await run_vaiven("restore", "saved", "--data", "new", cwd=tmp_path)).stdout
    assert f"{keys.parse_key_id(revoked_after)}  support" in output
    assert keys.parse_key_id(revoked_before) not in output


# `vaiven`, with a backup that blocks after it has copied the database.
BLOCKING_BACKUP = """
import asyncio
from vaiven.store import backup
from vaiven.surfaces.cli import main

async def block(*_):
    print("copying", flush=True)
    await asyncio.sleep(600)

backup._copy_files = block
main()
"""


@pytest.mark.parametrize("kill_signal", [signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name)
async def test_a_killed_backup_leaves_no_hidden_copy(model, tmp_path, kill_signal):
    (tmp_path / "vaiven.toml").write_text(build_settings(model))
    await run_vaiven("keys", "create", "support", cwd=tmp_path)
    command = (sys.executable, "-c", BLOCKING_BACKUP, "backup", "backups/killed")
    process = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, stdout=subprocess.PIPE)

    def list_backups():
        return sorted(path.name for path in (tmp_path / "backups").iterdir())

    try:
        assert await process.stdout.readline() == b"copying\n"
        await run_vaiven("backup", "backups/concurrent", cwd=tmp_path)
        assert list_backups() == ["concurrent", "killed.vaiven-incomplete"]
    finally:
        process.send_signal(kill_signal)
        await process.wait()
    if kill_signal == signal.SIGTERM:
        assert list_backups() == ["concurrent"]
    await run_vaiven("backup", "backups/next", cwd=tmp_path)
    assert list_backups() == ["concurrent", "next"]


async def test_restore_keeps_the_state_of_keys_that_the_storage_already_has(model, tmp_path):
    (tmp_path / "vaiven.toml").write_text(build_settings(model))
    key = (await run_vaiven("keys", "create", "support", cwd=tmp_path)).stdout.strip()
    await run_vaiven("backup", "copy", cwd=tmp_path)
    await run_vaiven("keys", "revoke", key, cwd=tmp_path)
    result = await run_vaiven("restore", "copy", cwd=tmp_path)

    assert result.returncode == 0, result.stderr
    assert "These keys were restored" not in result.stdout
    assert "revoked" in (await run_vaiven("keys", "list", cwd=tmp_path)).stdout
