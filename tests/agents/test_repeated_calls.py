"""Which calls run again when a merge restarts the model or the flow."""

import asyncio

import pytest

from tests.agents.helpers import call_tool, get_tool_results
from tests.support.files import create_image
from tests.support.server import wait_until
from vaiven import Attachment, ToolResult

READ_ONLY = "[tools.balance]\nread_only = true"


class Account:
    def __init__(self):
        self.amount = 100
        self.withdrawal_started, self.withdrawal_allowed = asyncio.Event(), asyncio.Event()

    async def get_balance(self):
        return self.amount

    async def withdraw_money(self):
        self.withdrawal_started.set()
        await self.withdrawal_allowed.wait()
        self.amount -= 60
        return "withdrawn"

    async def merge_during_withdrawal(self, chat):
        await chat.send("Take out 60")
        await self.withdrawal_started.wait()
        merged = await chat.send("and what is left?")
        self.withdrawal_allowed.set()
        return await chat.reply(merged)


async def test_a_read_only_tool_runs_again_and_a_side_effect_does_not(start_conversation, model):
    account = Account()
    chat = await start_conversation(
        extra_toml=READ_ONLY, balance=account.get_balance, withdraw=account.withdraw_money
    )
    for name in ("balance", "withdraw", "balance", "withdraw"):
        model.enqueue_reply(calls=((name, {}),))
    await account.merge_during_withdrawal(chat)
    assert get_tool_results(model)[:3] == ["100", "withdrawn", "40"]
    assert "earlier result" in get_tool_results(model)[3]
    assert account.amount == 40


@pytest.mark.parametrize("tool_settings", ["", READ_ONLY])
async def test_a_flow_keeps_its_route_and_a_later_step_reads_the_new_value(
    start_conversation, tool_settings
):
    steps = """[agents.support.steps]
    before = { type = "tool", tool = "balance", next = "check" }
    check.type = "condition"
    check.routes = [{ when = "steps.before >= 60", next = "take" }]
    check.otherwise = "refuse"
    take = { type = "tool", tool = "withdraw", next = "after" }
    after = { type = "tool", tool = "balance", next = "say" }
    say = { type = "template", text = "{{ steps.before }} to {{ steps.after }}", answer = true }
    refuse = { type = "template", text = "Not enough", answer = true }"""
    account = Account()
    chat = await start_conversation(
        steps, tool_settings, balance=account.get_balance, withdraw=account.withdraw_money
    )
    assert (await account.merge_during_withdrawal(chat)).text == "100 to 40"


@pytest.mark.parametrize(("second_chart", "file_count"), [("1", 1), ("2", 2)])
async def test_a_repeated_read_sends_only_a_changed_file(
    start_conversation, model, second_chart, file_count
):
    charts = ["1", second_chart]
    chat = await start_conversation(
        extra_toml=READ_ONLY, balance=lambda: Attachment("chart.png", create_image(charts.pop(0)))
    )
    model.enqueue_reply(calls=(("balance", {}),))
    model.enqueue_reply(asyncio.Event())
    model.enqueue_reply(calls=(("balance", {}),))
    await chat.send("Chart")
    await wait_until(lambda: len(model.requests) == 2)
    reply = await chat.reply(await chat.send("please"))
    assert (charts, len(reply.files)) == ([], file_count)


async def test_a_missing_output_file_does_not_hide_that_the_tool_ran(
    start_conversation, model, tmp_path
):
    chat = await start_conversation(charge=lambda: ToolResult("charged", tmp_path / "missing.pdf"))
    assert (await call_tool(chat, model, "charge")).startswith("charged\n[The tool ran")
