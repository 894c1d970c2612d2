"""A slow tool with a side effect runs at most once across merges, stops and crashes."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from tests.agents.helpers import (
    FakePaymentTool,
    get_statuses,
    get_tool_results,
    get_transcript,
    send_and_wait,
)
from tests.support.files import create_image
from tests.support.process import ServerProcess
from tests.support.server import ApiClient, wait_until
from tests.support.vendor_servers.connect import KEY_VARIABLE, PROTOCOLS, connect_model
from tests.support.vendor_servers.server import Reply
from vaiven import Attachment, ToolResult
from vaiven.core.events import ReplyCompleted

CHARGE_CALLS = (("charge", {"order": "A1"}),)


async def test_a_merge_leaves_one_charge_and_one_reply_with_the_tools_file(
    start_conversation, model
):
    payment = FakePaymentTool()

    async def charge(order: str):
        return ToolResult(await payment.charge(order), Attachment("receipt.png", create_image("1")))

    chat = await start_conversation("output.show_tool_status = true", charge=charge)
    model.enqueue_reply("Charging", calls=CHARGE_CALLS)
    model.enqueue_reply(calls=CHARGE_CALLS)
    model.enqueue_reply("Paid")
    first = await chat.send("Pay")
    await payment.started.wait()
    await chat.send("by card")
    payment.release.set()
    events = [event async for event in chat.stream(first)]

    assert payment.charges == ["A1"]
    original, repeated = get_tool_results(model, 2)
    assert get_tool_results(model, 1) == [original] == ["receipt for A1"]
    assert repeated.startswith("[Not run again") and repeated.endswith("]\nreceipt for A1")
    (reply,) = [event for event in events if isinstance(event, ReplyCompleted)]
    assert [part.name for part in reply.parts] == ["receipt.png"]
    assert get_statuses(events) == [("Working", "running"), ("Working", "done")]
    assert await get_transcript(chat) == [
        ("user", "Pay"),
        ("user", "by card"),
        ("assistant", "Paid"),
    ]


async def test_stop_keeps_the_result_for_the_next_turn(start_conversation, model):
    payment = FakePaymentTool()
    chat = await start_conversation(charge=payment.charge)
    model.enqueue_reply(calls=CHARGE_CALLS)
    await chat.send("Pay")
    await payment.started.wait()
    await chat.stop()
    second = await chat.send("Did it go through?")
    payment.release.set()
    await chat.reply(second)
    assert (payment.charges, get_tool_results(model), len(model.requests)) == (
        ["A1"],
        ["receipt for A1"],
        2,
    )


@pytest.mark.parametrize("provider", PROTOCOLS)
async def test_every_vendor_gets_a_valid_history_after_a_merge(start_conversation, provider):
    payment = FakePaymentTool()
    async with connect_model(provider) as (server, _):
        name = {"openai": "gpt-6.1-sol", "anthropic": "claude-sonnet-5-5"}.get(provider)
        vendor_settings = f"""[models.vendor]
        provider = "{provider}"
        name = "{name or "gemini-3-flash-preview"}"
        base_url = "{server.url}"
        api_key_env = "{KEY_VARIABLE}"
        """
        chat = await start_conversation(
            'model = "vendor"', vendor_settings, charge=payment.charge, look=lambda: "seen"
        )
        server.replies += [
            Reply(("Charging",), calls=(*CHARGE_CALLS, ("look", {})), thought="First thought"),
            Reply((), calls=CHARGE_CALLS, thought="Second thought"),
            Reply(("Paid",), thought="Third thought"),
        ]
        await chat.send("Pay")
        await payment.started.wait()
        merged = await chat.send("by card")
        payment.release.set()
        assert (await chat.reply(merged)).text == "Paid"
        await send_and_wait(chat, "Thanks")
        assert (server.validation_errors, payment.charges, len(server.requests)) == ([], ["A1"], 4)
        assert all("receipt for A1" in json.dumps(request) for request in server.requests[1:])


SHOP_CODE = """
import time

def charge(order: str):
    with open("ledger", "a") as ledger:
        ledger.write(order)
    time.sleep(600)

async def pinned(turn):
    await turn.once("pay", charge, "B")

async def restartable(turn):
    try:
        await turn.once("pay", charge, "C")
    except Exception as error:
        return str(error)
"""
AGENT_SETTINGS = """
tools.charge = { type = "python", function = "shop.py:charge", timeout_seconds = 600 }
[agents]
support = { model = "main", tools = ["charge"] }
pinned = { function = "shop.py:pinned" }
restartable = { function = "shop.py:restartable", restartable = true }
"""


@pytest.mark.slow
async def test_nothing_runs_twice_across_a_kill(model, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP_CODE)
    (tmp_path / "vaiven.toml").write_text(AGENT_SETTINGS + model.build_toml("main"))
    (ledger := tmp_path / "ledger").touch()
    for _ in range(2):
        model.enqueue_reply(calls=(("charge", {"order": "A"}),))
    names = ("support", "pinned", "restartable")
    async with ServerProcess(tmp_path) as server, AsyncExitStack() as stack:
        keys, chats = await asyncio.gather(*map(server.create_key, names)), []
        for name, key in zip(names, keys, strict=True):
            chats.append(
                await (await stack.enter_async_context(ApiClient(server.url, key))).create_chat(
                    name
                )
            )
            await chats[-1].send("Pay")
        await wait_until(lambda: len(ledger.read_text()) == 3)
        server.kill()
        await server.start()
        model_agent_event, pinned_event, restartable_event = [
            (await chat.read_events_until())[-1] for chat in chats
        ]

    assert sorted(ledger.read_text()) == ["A", "B", "C"]
    assert model_agent_event["type"] == "reply.completed"
    assert ["outcome is unknown" in result for result in get_tool_results(model)] == [True, True]
    assert (pinned_event["type"], pinned_event["code"]) == ("reply.failed", "interrupted")
    assert "outcome is unknown" in restartable_event["text"]
