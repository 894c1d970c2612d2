import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from tests.agents.helpers import (
    call_tool,
    collect_events,
    get_statuses,
    get_system_prompt,
    send_and_wait,
)
from tests.support.files import create_image
from tests.support.server import wait_until

SERVER_COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
TOOL_SETTINGS = '[tools.shop]\ntype = "mcp"\nattachments = ["file"]\nlabels = { add = "Adding" }\n'
SHOW_STATUS = "output.show_tool_status = true"
IDENTITY_TOOL = "shop_who_is"


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "tok-0123456789")
    monkeypatch.setenv("UNRELATED_KEY", "not for the server")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@asynccontextmanager
async def run_http_server(port):
    process = await asyncio.create_subprocess_exec(*SERVER_COMMAND, str(port))
    try:
        await wait_until(lambda: psutil.Process(process.pid).net_connections())
        yield
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def get_identity(chat, model):
    tool_names = [tool["function"]["name"] for tool in model.requests[-1]["tools"]]
    return json.loads(
        await call_tool(
            chat, model, next(name for name in tool_names if name.startswith(IDENTITY_TOOL))
        )
    )


async def use_every_tool(chat, model, directory):
    model.enqueue_reply(calls=(("shop_add", {"a": 2, "b": 3}),))
    assert get_statuses(await collect_events(chat)) == [("Adding", "running"), ("Adding", "done")]
    assert model.requests[-1]["messages"][-1]["content"] == "5"
    assert "sold out" in await call_tool(chat, model, "shop_refuse")

    (directory / "a.png").write_bytes(create_image("7"))
    model.enqueue_reply(calls=(("shop_photo", {"path": str(directory / "a.png")}),))
    assert [part.name for part in (await send_and_wait(chat)).files] == ["image.png"]
    attachment = await chat.upload(b"\x00\x01\xfe" * 10, "a b.stl")
    echoed = await call_tool(chat, model, "shop_echo", {"file": attachment.id}, files=[attachment])
    assert echoed == "data:application/octet-stream;name=a%20b.stl;base64," + "AAH+" * 10

    identity = await get_identity(chat, model)
    assert identity["meta"]["vaiven/user"] == "íñigo"
    assert identity["meta"]["vaiven/variables"]["plan"] == "gold"
    assert identity["meta"]["vaiven/idempotency_key"]
    return identity


async def kill_during_a_call(chat, model, directory):
    ledger = directory / "ledger"
    assert "may have taken effect" in await call_tool(
        chat, model, "shop_die", {"ledger": str(ledger)}
    )
    assert ledger.read_text() == "ran\n"


async def test_over_stdio(start_conversation, model, tmp_path):
    env = 'env = { BRANCH = "north" }\nsecrets_env = { TOKEN = "SHOP_KEY" }'
    chat = await start_conversation(
        SHOW_STATUS, f"{TOOL_SETTINGS}command = {json.dumps(SERVER_COMMAND)}\n{env}"
    )
    identity = await use_every_tool(chat, model, tmp_path)
    assert (identity["env"]["BRANCH"], identity["env"]["TOKEN"]) == ("north", "[secret]")
    # Python itself sets the locale in a process that was given none.
    assert identity["env"].keys() <= {"BRANCH", "TOKEN", "PATH", "HOME", "LC_CTYPE"}

    await kill_during_a_call(chat, model, tmp_path)
    second_pid = (await get_identity(chat, model))["pid"]
    psutil.Process(second_pid).kill()
    await wait_until(lambda: not psutil.pid_exists(second_pid))
    third_pid = (await get_identity(chat, model))["pid"]
    await start_conversation.engine.close()
    assert not psutil.pid_exists(third_pid)


async def test_over_http_with_a_server_that_starts_late_and_dies(
    start_conversation, model, port, tmp_path
):
    connection_settings = f'url = "http://127.0.0.1:{port}/mcp"\napi_key_env = "SHOP_KEY"'
    chat = await start_conversation(SHOW_STATUS, TOOL_SETTINGS + connection_settings)
    await send_and_wait(chat)
    assert "tools" not in model.requests[-1]
    assert "out of order" in get_system_prompt(model)

    async with run_http_server(port):
        await start_conversation.engine.registry.catalog.servers["shop"].start_listing()
        assert (await use_every_tool(chat, model, tmp_path))["authorization"] == "[secret]"
        await kill_during_a_call(chat, model, tmp_path)
    assert "cannot be reached" in await call_tool(chat, model, "shop_add", {"a": 1, "b": 1})
    async with run_http_server(port):
        assert await call_tool(chat, model, "shop_add", {"a": 1, "b": 1}) == "2"


async def test_a_step_calls_one_of_a_servers_tools(start_conversation):
    steps = """
    steps.sum = { type = "tool", tool = "shop.add", arguments = { a = 2, b = 3 }, next = "say" }
    steps.say = { type = "template", text = "{{ steps.sum * 2 }}", answer = true }"""
    chat = await start_conversation(
        steps, f'{TOOL_SETTINGS}command = {json.dumps(SERVER_COMMAND)}\nonly = ["add"]'
    )
    assert (await send_and_wait(chat)).text == "10"
    assert list(chat.agent.toolset.known_tools) == ["shop_add"]


async def test_a_missing_program_does_not_stop_the_agent(start_conversation):
    chat = await start_conversation(extra_toml=f'{TOOL_SETTINGS}command = ["./no-such-program"]')
    assert (await send_and_wait(chat)).text == "Hello there."


@pytest.fixture
async def wire_chat(start_conversation):
    command = [sys.executable, str(Path(__file__).with_name("mcp_wire_server.py"))]
    return await start_conversation(
        extra_toml=f'[tools.shop]\ntype = "mcp"\ncommand = {json.dumps(command)}'
    )


async def test_a_draft_7_schema_is_validated_as_declared_and_converted(wire_chat, model):
    assert await call_tool(wire_chat, model, "shop_plot", {"at": [1, 2]}) == '{"at": [1, 2]}'
    assert "invalid arguments" in await call_tool(wire_chat, model, "shop_plot", {"at": [1, "x"]})
    schema = model.requests[-1]["tools"][0]["function"]["parameters"]
    point = {"type": "array", "prefixItems": [{"type": "number"}] * 2, "items": False}
    assert schema == {"type": "object", "properties": {"at": point}}


async def test_an_empty_cursor_continues_the_listing(wire_chat):
    tools = await wire_chat.agent.toolset.load_tools()
    read_only = {name: tool.read_only for name, tool in tools.items()}
    assert read_only == {"shop_plot": False, "shop_greet": False, "shop_stock": True}


async def test_a_pattern_that_python_lacks_is_left_to_the_server(wire_chat, model):
    assert await call_tool(wire_chat, model, "shop_greet", {"name": "Ana"}) == '{"name": "Ana"}'


async def test_structured_content_and_instructions_reach_the_model(wire_chat, model):
    assert await call_tool(wire_chat, model, "shop_stock") == 'Found.\n{"units":3}'
    assert "Check stock before you plot." in get_system_prompt(model)
