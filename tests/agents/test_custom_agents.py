import asyncio
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from tests.agents.helpers import (
    FakePaymentTool,
    collect_events,
    get_statuses,
    get_system_prompt,
    get_tool_results,
    get_transcript,
    send_and_wait,
)
from tests.support.files import create_image
from tests.support.server import FakeClock, wait_until
from tests.support.vendor_servers.server import KEY
from vaiven import Attachment, Engine, Refused, ServiceError, SettingsError
from vaiven.agents.user_code import load_object
from vaiven.core.events import ReplyCompleted

if TYPE_CHECKING:
    from vaiven import Turn

EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_a_function_gets_the_recognised_turn_and_streams_parts(start_conversation):
    turns = []

    async def run_agent(turn):
        turns.append(turn)
        async with turn.status("Looking"):
            yield "Here "
        yield Attachment("a.png", create_image("7"))
        yield "it is"

    agent = 'accepts = ["image"]\ninput.max_attachments = 2\noutput.show_tool_status = true'
    chat = await start_conversation(
        f'instructions = "Plan: {{{{ variables.plan }}}}"\n{agent}', function=run_agent
    )
    assert get_statuses(await collect_events(chat, "First")) == [
        ("Looking", "running"),
        ("Looking", "done"),
    ]
    files = [
        await chat.upload(b"Oil the chain", "a.txt"),
        await chat.upload(create_image("8"), "b"),
    ]
    reply = await send_and_wait(chat, "Second", files=files)
    assert (reply.text, [part.type for part in reply.files]) == ("Here it is", ["image"])
    turn = turns[-1]
    assert (turn.number, turn.attempt, turn.user, turn.conversation) == (2, 1, "íñigo", chat.id)
    assert [message.role for message in turn.history] == ["user", "assistant"]
    assert turn.instructions.startswith("Plan: gold")
    assert "Oil the chain" in turn.text
    assert turn.text.endswith("Second")
    assert [file.media_type for file in turn.files] == ["image/png"]
    assert (await turn.attachment("a.txt")).data == b"Oil the chain"


async def test_a_function_may_import_its_annotations_for_type_checkers_only(start_conversation):
    async def run_agent(turn: Turn) -> str:
        return turn.text

    assert (
        await send_and_wait(await start_conversation(function=run_agent), "Echo")
    ).text == "Echo"


async def test_by_default_a_new_message_waits_for_the_next_turn(start_conversation):
    payment = FakePaymentTool()

    async def run_agent(turn):
        return await payment.charge(turn.text)

    chat = await start_conversation(function=run_agent)
    await chat.send("A1")
    await payment.started.wait()
    second = await chat.send("A2")
    payment.release.set()
    assert (second.turn, (await chat.reply(second)).text) == (2, "receipt for A2")
    assert (payment.charges, payment.finished_count) == (["A1", "A2"], 2)


async def test_stop_ends_the_reply_but_lets_the_function_finish(start_conversation):
    payment = FakePaymentTool()

    async def run_agent(turn):
        turn.write(f"Paying {turn.text}")
        await payment.charge(turn.text)
        async with turn.status():
            await turn.once("mail", payment.charges.append, f"mail {turn.text}")
        return ", done"

    chat = await start_conversation("output.show_tool_status = true", function=run_agent)
    await chat.send("A1")
    await payment.started.wait()
    await chat.stop()
    second = await chat.send("A2")
    payment.release.set()
    await chat.reply(second)
    assert payment.charges == ["A1", "mail A1", "A2", "mail A2"]
    assert [text for _, text in await get_transcript(chat)][1::2] == [
        "Paying A1",
        "Paying A2, done",
    ]


@pytest.mark.parametrize(
    ("failure_mode", "code"),
    [
        ("raise", "agent_failed"),
        ("exit", "agent_failed"),
        ("hang", "agent_timeout"),
        ("nothing", "agent_empty"),
    ],
)
async def test_a_failure_fails_the_turn_and_is_not_rerun(start_conversation, failure_mode, code):
    async def run_agent(turn):
        if turn.text == "hang":
            await asyncio.Event().wait()
        if turn.text in ("raise", "exit"):
            raise (KeyError if turn.text == "raise" else SystemExit)("private")
        return "Fine" if turn.text == "Hi" else None

    chat = await start_conversation("timeout_seconds = 0.2", function=run_agent)
    with pytest.raises(ServiceError) as failure:
        await send_and_wait(chat, failure_mode)
    assert (failure.value.code, "private" in str(failure.value)) == (code, False)
    with pytest.raises(Refused, match="cannot repeat"):
        await chat.retry()


async def test_a_restartable_function_merges_and_acts_once(start_conversation):
    payment, attempts = FakePaymentTool(), []

    async def run_agent(turn):
        attempts.append((turn.attempt, turn.text, turn.done))
        first, second = await asyncio.gather(*(turn.once("pay", payment.charge) for _ in range(2)))
        return f"{first}, {second}"

    chat = await start_conversation("restartable = true", function=run_agent)
    await chat.send("Pay")
    await payment.started.wait()
    merged = await chat.send("now")
    payment.release.set()
    assert (await chat.reply(merged)).text == "receipt for A1, receipt for A1"
    assert attempts == [(1, "Pay", {}), (2, "Pay\nnow", {"pay": "receipt for A1"})]
    assert payment.charges == ["A1"]


async def test_a_plain_function_is_refused_at_load(start_conversation):
    with pytest.raises(SettingsError, match=r"agents\.support\.function: name an `async def`"):
        await start_conversation(function=lambda turn: "Hi")


@pytest.fixture
def create_example_engine(model, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, value in {"MODEL_URL": model.url, "MODEL_NAME": "m", "MODEL_KEY": KEY}.items():
        monkeypatch.setenv(name, value)

    def create_engine(name):
        path = shutil.copytree(EXAMPLES / name, tmp_path / name) / "vaiven.toml"
        model_settings = f'"{model.url}"\napi_key_env = "MODEL_KEY"'
        path.write_text(path.read_text().replace('"http://127.0.0.1:11434/v1"', model_settings))
        return Engine(path, tmp_path / "data", clock=FakeClock())

    return create_engine


async def test_the_pydantic_ai_example(create_example_engine, model):
    async with create_example_engine("pydantic_ai_agent") as engine:
        chat = await engine.create_conversation("support", variables={"branch": "Lugo"})
        model.enqueue_reply("Let me see.", calls=(("stock", {"part": "chain"}),), thought="Private")
        model.enqueue_reply("<think>", "Private", "</think>", "Three ", "left.")
        events = await collect_events(chat, "Any chains?")
        assert get_tool_results(model) == ["3 at Lugo"]
        assert get_statuses(events) == [("Checking stock", "running"), ("Checking stock", "done")]
        assert events[-1].text == "Let me see.\n\nThree left."

        model.enqueue_reply("Draft", asyncio.Event())
        await chat.send("And")
        await wait_until(lambda: len(model.requests) == 3)
        assert (await send_and_wait(chat, "saddles?")).text == "Hello there."
        contents = [message["content"] for message in model.requests[-1]["messages"]]
        assert contents[-3:] == ["Any chains?", "Let me see.\n\nThree left.", "And\nsaddles?"]
        assert "You answer for a bicycle shop." in contents


async def test_the_langgraph_example_merges_with_one_charge_and_no_duplicate(
    create_example_engine, model, tmp_path
):
    payment, charge_calls = FakePaymentTool(), (("charge", {"order": "A1"}),)
    async with create_example_engine("langgraph_agent") as engine:
        module = sys.modules[
            load_object("checkout.py:answer", tmp_path / "langgraph_agent").__module__
        ]
        module.charge = payment.charge
        chat = await engine.create_conversation("support")
        await send_and_wait(chat, "Hello")
        for _ in range(2):
            model.enqueue_reply(calls=charge_calls)
        model.enqueue_reply("Paid.")
        first = await chat.send("Pay A1")
        await payment.started.wait()
        await chat.send("by card")
        payment.release.set()
        events = [event async for event in chat.stream(first)]

        assert [e.text for e in events if isinstance(e, ReplyCompleted)] == ["Paid."]
        assert payment.charges == ["A1"]
        assert "receipt for A1" in get_system_prompt(model)
        state = await module.graph.aget_state({"configurable": {"thread_id": chat.id}})
        assert [message.content for message in state.values["messages"]] == [
            *("Hello", "Hello there."),
            *("Pay A1\nby card", "", "receipt for A1", "Paid."),
        ]

        module.charge = (stopped := FakePaymentTool()).charge
        model.enqueue_reply(calls=charge_calls)
        await chat.send("Again")
        await stopped.started.wait()
        await chat.stop()
        stopped.release.set()
        assert (await send_and_wait(chat, "Well?")).text == "Hello there."


async def test_the_bicycle_shop_example(create_example_engine, model):
    async with create_example_engine("bicycle_shop") as engine:
        for user, order, outcome in (
            ("bob", "A1", "no such order"),
            ("ana", "A1", "40 euros are on their way"),
            ("ana", "A2", "900 euros needs a manager"),
        ):
            model.enqueue_reply("orders")
            model.enqueue_reply(calls=(("refund", {"order": order}),))
            await send_and_wait(await engine.create_conversation("support", user=user))
            assert outcome in get_tool_results(model)[-1]
