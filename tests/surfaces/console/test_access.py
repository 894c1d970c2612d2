"""Console authentication and the handling of forwarded requests."""

import asyncio
import os
import re
import subprocess

import pytest

from tests.support.process import COMMAND, ServerProcess, run_vaiven
from tests.support.server import ApiClient, build_settings, get_reply_texts, get_status_and_code
from tests.surfaces.console.client import AGENT_PATH, ConsoleClient
from vaiven.store import keys
from vaiven.surfaces.console import CONSOLE_ROUTES

PROTECTED_ENDPOINTS = [
    (endpoint.method, re.sub(r"\{\w+}", "support", endpoint.path))
    for routes in CONSOLE_ROUTES
    for endpoint in routes.endpoints
    if "/api/" in endpoint.path
]
SETTINGS_PATH = "/console/api/settings"


async def test_only_the_current_token_authorizes_the_console_and_nothing_else(start_console):
    former = await start_console()
    site, current = former.site, await ConsoleClient.sign_in(former.site)
    chat_token = (await current.api.post(f"{AGENT_PATH}/chat-token")).json()["token"]
    others = [await site.create_key_client(), await site.create_visitor_client(), former.api]
    others += [
        await site.create_client(token)
        for token in (None, chat_token, current.api.bearer[:-1] + "x")
    ]

    for client in others:
        for method, path in PROTECTED_ENDPOINTS:
            assert get_status_and_code(await client.request(method, path)) == (
                401,
                "unauthorized",
            ), path
    assert (await current.api.get(SETTINGS_PATH)).is_success
    assert (await current.api.get("/api/agents/support")).status_code == 401


async def test_the_live_chat_needs_no_anonymous_access_and_ends_with_the_token(start_console):
    operator = await start_console()
    token = (await operator.api.post(f"{AGENT_PATH}/chat-token")).json()["token"]
    chat = await (await operator.site.create_client(token)).create_chat()
    assert get_reply_texts(await chat.send_and_wait("Hi")) == ["Hello there."]

    await ConsoleClient.sign_in(operator.site)
    assert (await chat.post("Again")).status_code == 401


@pytest.mark.parametrize("server", ["", 'public_url = "https://chat.example"'])
async def test_a_forwarded_request_needs_a_public_url(start_console, server):
    operator = await start_console(server=server)
    for path in ("/console", SETTINGS_PATH):
        response = await operator.api.get(path, headers={"x-forwarded-for": "203.0.113.9"})
        assert response.status_code == (200 if server else 403)


async def test_keys_are_created_listed_and_revoked(start_console):
    operator = await start_console(extra_toml='[agents.other]\nmodel = "main"')
    other_agent_key_id = keys.parse_key_id(await operator.site.create_key("other"))
    key = (await operator.api.post(f"{AGENT_PATH}/keys")).json()["key"]
    client = await operator.site.create_client(key)
    assert (await client.get("/api/agents/support")).is_success
    (key_entry,) = (await operator.get(f"{AGENT_PATH}/keys"))["keys"]
    assert key_entry.keys() == {"id", "agent", "created_at", "revoked_at", "name"}

    for key_id in (other_agent_key_id, keys.parse_key_id(operator.api.bearer)):
        assert (await operator.api.delete(f"{AGENT_PATH}/keys/{key_id}")).status_code == 404
    assert (await operator.api.delete(f"{AGENT_PATH}/keys/{key_entry['id']}")).status_code == 204
    assert (await client.get("/api/agents/support")).status_code == 401


def read_console_line_from_terminal(directory):
    controller, terminal = os.openpty()
    process = subprocess.Popen([*COMMAND, "serve", "--port", "0"], cwd=directory, stdout=terminal)
    os.close(terminal)
    try:
        with os.fdopen(controller, encoding="utf-8") as output:
            return next(line for line in output if "Console" in line)
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
async def test_the_link_is_printed_once_to_a_terminal_and_the_command_replaces_it(model, tmp_path):
    (tmp_path / "vaiven.toml").write_text(build_settings(model))
    server = ServerProcess(tmp_path)
    async with server:
        assert "#token=" not in server.log.read_text()
        assert "`vaiven console`" in server.log.read_text()
    lines = [await asyncio.to_thread(read_console_line_from_terminal, tmp_path) for _ in range(2)]
    async with server:
        (first,) = re.findall(r"/console#token=(\S+)", "".join(lines))
        database_bytes = b"".join(
            path.read_bytes() for path in tmp_path.glob("vaiven-data/vaiven.db*")
        )
        assert keys.hash_key(first).encode() in database_bytes
        assert first.encode() not in database_bytes
        async with ApiClient(server.url, first) as api:
            assert (await api.get(SETTINGS_PATH)).is_success
            result = await run_vaiven("console", "--url", server.url, cwd=tmp_path)
            assert (await api.get(SETTINGS_PATH)).status_code == 401
        async with ApiClient(*result.stdout.strip().split("/console#token=")) as api:
            assert (await api.get(SETTINGS_PATH)).is_success
    assert (await run_vaiven("keys", "list", cwd=tmp_path)).stdout == ""
