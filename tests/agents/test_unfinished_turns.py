"""Tool results and files when a turn is stopped, fails or ends without further text."""

from contextlib import suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from tests.agents.helpers import FakePaymentTool, send_and_wait
from tests.support.process import find_free_port
from vaiven import Attachment, ServiceError, ToolResult

CHARGE_CALLS = (("charge", {"order": "A1"}),)


@pytest.mark.parametrize("ending", ["stop", "merge and stop", "failure"])
async def test_a_tools_file_reaches_the_user_however_the_turn_ends(
    start_conversation, model, ending
):
    payment = FakePaymentTool()

    async def charge(order: str):
        return ToolResult(await payment.charge(order), Attachment("ticket.txt", b"12A"))

    chat = await start_conversation(charge=charge)
    model.enqueue_reply(calls=CHARGE_CALLS)
    if ending == "failure":
        model.enqueue_reply(status=401)
    accepted = await chat.send("Pay")
    await payment.started.wait()
    if "merge" in ending:
        await chat.send("by card")
    if "stop" in ending:
        await chat.stop()
    payment.release.set()
    with suppress(ServiceError):
        await chat.reply(accepted)
    await send_and_wait(chat)
    first, _ = (m for m in (await chat.messages()).messages if m.role == "assistant")
    assert [part.name for part in first.files] == ["ticket.txt"]


async def test_the_model_sees_what_it_said_before_a_call_and_need_add_nothing(
    start_conversation, model
):
    chat = await start_conversation(log=lambda: "noted")
    model.enqueue_reply("We open at nine.", calls=(("log", {}),))
    model.enqueue_reply("")
    assert (await send_and_wait(chat)).text.strip() == "We open at nine."
    assert model.requests[-1]["messages"][-2]["content"] == "We open at nine."


async def test_a_retry_calls_a_tool_that_was_down_and_a_repeated_id_gets_that_answer(
    start_conversation,
):
    port = find_free_port()
    chat = await start_conversation(
        f"""[agents.support.steps]
        look = {{ type = "tool", tool = "stock", next = "say" }}
        say = {{ type = "template", text = "{{{{ steps.look }}}}", answer = true }}
        [tools.stock]
        type = "http"
        description = "Stock"
        url = "http://127.0.0.1:{port}/"
        """
    )
    with pytest.raises(ServiceError):
        await send_and_wait(chat, id="once")

    async def handle_stock(request):
        return web.Response(text="three")

    app = web.Application()
    app.router.add_post("/", handle_stock)
    async with LoopbackServer(app, port=port):
        assert (await chat.reply(await chat.retry())).text == "three"
    assert (await send_and_wait(chat, id="once")).text == "three"


async def test_a_retry_runs_a_repeatable_step_that_failed(start_conversation):
    outcomes = iter([0, 1])
    steps = """[agents.support.steps]
    look = { type = "tool", tool = "stock", repeatable = true, next = "say" }
    say = { type = "template", text = "{{ steps.look }}", answer = true }"""
    chat = await start_conversation(steps, stock=lambda: 3 // next(outcomes))
    with pytest.raises(ServiceError):
        await send_and_wait(chat)
    assert (await chat.reply(await chat.retry())).text == "3"


async def test_old_results_count_towards_the_bound_on_history(
    start_conversation, model, monkeypatch
):
    monkeypatch.setattr("vaiven.prompts.history._MAX_CHARACTERS", 250)
    chat = await start_conversation(look=lambda: "x" * 100)
    for _ in range(4):
        model.enqueue_reply(calls=(("look", {}),))
        await send_and_wait(chat)
    await send_and_wait(chat)
    assert str(model.requests[-1]).count("x" * 100) == 2
    assert "is not shown" in str(model.requests[-1])
