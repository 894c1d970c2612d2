"""Requests generated from our OpenAPI description never get a 5xx."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import format_storage_toml

pytestmark = pytest.mark.slow


async def test_no_generated_request_is_a_server_error(start_server, storage, tmp_path):
    site = await start_server(extra_toml=format_storage_toml(storage))
    chat = await site.create_chat()
    file_id = await chat.upload(b"words", "a.txt")
    reply_id = (await chat.send_and_wait("Hi", files=[file_id]))[-1]["reply"]
    base_command = [
        Path(sys.executable).with_name("schemathesis"),
        "--config-file",
        "st.toml",
        "run",
    ]
    base_command += [f"{site.url}/openapi.json", "-H", f"Authorization: Bearer {chat.api.bearer}"]
    base_command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"]
    base_command += ["--phases", "coverage,fuzzing", "--max-examples", "25", "--no-color"]
    real_ids_config = (
        f'[parameters]\nagent = "support"\nid = "{chat.id}"\nfile = "{file_id}"\nmessage = '
        f'"{reply_id}"'
    )

    # First with real ids, so that bodies get past the look-up; then with made-up ones too.
    for config, excluded_operations in (
        (real_ids_config, "follow_events|delete_conversation"),
        ("", "follow_events"),
    ):
        (tmp_path / "st.toml").write_text(config)
        command = [*base_command, "--exclude-operation-id-regex", excluded_operations]
        result = await asyncio.to_thread(
            subprocess.run, command, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout[-6000:] + result.stderr
    assert len(await chat.messages()) > 2, "a generated message must have got through"
