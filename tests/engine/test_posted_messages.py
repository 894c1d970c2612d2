"""Assistant messages that answer no user message, in the history, the events and the prompt."""

import asyncio

import pytest

from tests.support.server import FakeClock, wait_until
from vaiven import Refused
from vaiven.core import turns


@pytest.fixture
async def chat(start_server):
    site = await start_server(clock=FakeClock())
    chat = await site.create_chat()
    chat.conversation = await site.engine.conversation(chat.path.rpartition("/")[2])
    return chat


async def list_texts(chat):
    return [(item["role"], item["parts"][0]["text"]) for item in await chat.messages()]


async def test_a_first_message_is_in_the_events_the_history_and_the_prompt(chat, model):
    invoice = await chat.conversation.upload(b"40 EUR", "invoice.txt")
    await chat.conversation.post_message("Your invoice.", files=[invoice])
    [event] = await chat.read_events_until("message.posted")
    assert await list_texts(chat) == [("assistant", "Your invoice.")]
    assert event["message"]["id"] == (await chat.messages())[0]["id"]
    assert (await chat.api.get(event["message"]["parts"][1]["url"])).content == b"40 EUR"
    assert model.requests == []

    await chat.send_and_wait("Thanks")
    entries = model.requests[0]["messages"]
    assert [entry["role"] for entry in entries] == ["system", "user", "assistant", "user"]
    assert entries[2]["content"] == "Your invoice.\n[Sent the document invoice.txt]"


async def test_a_message_posted_during_a_reply_follows_it_and_ends_merging(chat, model):
    model.enqueue_reply("First.", resume := asyncio.Event())
    await chat.send("one")
    await wait_until(lambda: model.requests)
    await chat.conversation.post_message("Shipped.")
    accepted = await chat.send("two")
    resume.set()
    await chat.read_events_until(turn=accepted["turn"])
    assert await list_texts(chat) == [
        ("user", "one"),
        ("assistant", "First."),
        ("assistant", "Shipped."),
        ("user", "two"),
        ("assistant", "Hello there."),
    ]
    contents = [entry["content"] for entry in model.requests[-1]["messages"][1:]]
    assert contents == ["one", "First.\n\nShipped.", "two"]


@pytest.mark.parametrize("order", [1, -1], ids=["posted first", "failed first"])
def test_a_failed_turn_before_a_posted_message_cannot_be_retried(order):
    state = turns.ConversationState()
    events = [turns.PostRequested(), turns.AttemptFinished(1, 1, "failed")][::order]
    for event in (turns.MessageReceived("one", turns.MergePolicy()), *events):
        state, _ = turns.apply_event(state, event, 0)
    with pytest.raises(Refused, match="Only the newest turn"):
        turns.apply_event(state, turns.RetryRequested(), 0)


@pytest.mark.parametrize(("files", "code"), [([], "empty_message"), (["missing"], "not_found")])
async def test_an_invalid_message_is_rejected(chat, files, code):
    with pytest.raises(Refused) as error:
        await chat.conversation.post_message(" ", files=files)
    assert (error.value.code, await chat.messages()) == (code, [])
