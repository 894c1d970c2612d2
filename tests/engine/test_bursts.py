"""The turn rules, through the HTTP API, with a fake clock."""

import asyncio

from tests.support.internals import count_active_conversations, get_store
from tests.support.server import (
    FakeClock,
    filter_events,
    get_reply_texts,
    get_status_and_code,
    wait_until,
)
from tests.support.vendor_servers.server import Reply
from vaiven.core.events import TextDelta


def get_roles_and_contents(request):
    return [(m["role"], m["content"]) for m in request["messages"] if m["role"] != "system"]


async def test_a_message_gets_a_streamed_and_stored_reply(start_server, model):
    chat = await (await start_server()).create_chat()
    release = asyncio.Event()
    model.enqueue_reply("Hel", release, "lo")
    await chat.send("Hi")
    events = await chat.read_events_until("text.delta")
    release.set()
    events += await chat.read_events_until()

    assert [e["type"] for e in events[:3]] == ["message.accepted", "reply.started", "text.delta"]
    assert get_reply_texts(events) == ["Hello"]
    assert [(m["role"], m["parts"]) for m in await chat.messages()] == [
        ("user", [{"type": "text", "text": "Hi"}]),
        ("assistant", [{"type": "text", "text": "Hello"}]),
    ]


async def test_a_burst_gets_one_answer_and_its_drafts_reach_nobody(start_server, model):
    chat = await (await start_server(clock=FakeClock())).create_chat()
    model.enqueue_reply("draft one", asyncio.Event())
    model.enqueue_reply("draft two", asyncio.Event())
    model.enqueue_reply("final")
    events = []
    for text in ("one", "two"):
        await chat.send(text)
        events += await chat.read_events_until("text.delta")
    events += await chat.send_and_wait("three")

    assert get_reply_texts(events) == ["final"]
    assert len(filter_events("reply.superseded", events)) == 2
    assert len(set(chat.event_ids)) == len(chat.event_ids)
    await wait_until(lambda: model.cancelled_count == 2)
    await chat.send_and_wait("next")
    assert get_roles_and_contents(model.requests[-1]) == [
        ("user", "one\ntwo\nthree"),
        ("assistant", "final"),
        ("user", "next"),
    ]
    assert "draft" not in str(await chat.messages())


async def test_a_late_message_waits_and_is_not_shown_to_the_running_turn(start_server, model):
    clock, release = FakeClock(), asyncio.Event()
    chat = await (await start_server(clock=clock)).create_chat()
    model.enqueue_reply("first", release)
    model.enqueue_reply("second")
    await chat.send("one")
    events = await chat.read_events_until("text.delta")
    clock.now += 5.1
    assert (await chat.send("two"))["turn"] == 2
    release.set()
    events += await chat.read_events_until(turn=2)

    assert get_reply_texts(events) == ["first", "second"]
    assert [m["parts"][0]["text"] for m in await chat.messages()] == [
        "one",
        "first",
        "two",
        "second",
    ]


async def test_single_turn_refuses_until_the_reply_ends_but_answers_a_repeated_id(
    start_server, model
):
    chat = await (await start_server('input.send_mode = "single_turn"')).create_chat()
    release = asyncio.Event()
    model.enqueue_reply("busy", release)
    first = await chat.send("one", id="a")

    assert get_status_and_code(await chat.post("two")) == (409, "reply_in_progress")
    assert await chat.send("changed", id="a") == first == {"id": "a", "turn": 1}
    release.set()
    await chat.read_events_until()
    assert (await chat.send("two"))["turn"] == 2
    assert "changed" not in str(await chat.messages())


async def test_past_twenty_waiting_messages_the_answer_is_429(start_server, model):
    chat = await (await start_server(clock=FakeClock())).create_chat()
    model.respond = lambda body: Reply(("…", asyncio.Event()))
    sent = [await chat.send(f"m{n}", id=str(n)) for n in range(25)]

    response = await chat.post("one too many")
    assert get_status_and_code(response) == (429, "too_many_waiting")
    assert response.headers["retry-after"] == "1"
    assert await chat.send("m24", id="24") == sent[-1]


async def test_stop_keeps_what_was_written_and_leaves_waiting_turns(start_server, model):
    clock = FakeClock()
    chat = await (await start_server(clock=clock)).create_chat()
    model.enqueue_reply("Half a", asyncio.Event())
    model.enqueue_reply("Next")
    await chat.send("one")
    await chat.read_events_until("text.delta")
    clock.now += 6
    await chat.send("two")
    (await chat.api.post(f"{chat.path}/stop")).raise_for_status()
    events = await chat.read_events_until(turn=2)

    assert filter_events("reply.stopped", events)[0]["text"] == "Half a"
    assert [m.get("status") for m in await chat.messages()] == [None, "stopped", None, "completed"]
    assert ("assistant", "Half a") in get_roles_and_contents(model.requests[-1])
    await model.abandoned.wait()


async def test_a_client_that_resumes_gets_the_rest_of_a_running_reply(start_server, model):
    chat = await (await start_server()).create_chat()
    second, third = asyncio.Event(), asyncio.Event()
    model.enqueue_reply("año ", second, "😀 two ", third, "three")
    await chat.send("go")
    events = await chat.read_events_until("text.delta")
    second.set()
    events += await chat.read_events_until("text.delta")
    third.set()
    events += await chat.read_events_until()

    assert [e["text"] for e in filter_events("text.delta", events)][:2] == ["año ", "😀 two "]
    assert get_reply_texts(events) == ["año 😀 two three"]


async def test_a_client_that_resumes_after_the_deltas_are_gone_gets_a_snapshot(start_server, model):
    site = await start_server()
    chat, release = await site.create_chat(), asyncio.Event()
    model.enqueue_reply("one ", release, "two")
    await chat.send("go")
    events = await chat.read_events_until("text.delta")
    release.set()
    await wait_until(lambda: count_active_conversations(site.engine) == 0)
    events += await chat.read_events_until()

    assert [e["type"] for e in events[-2:]] == ["reply.snapshot", "reply.completed"]
    assert get_reply_texts(events) == ["one two"]
    assert get_store(site.engine).bus.drafts == {}


async def test_a_listener_that_only_appends_gets_what_it_missed_as_a_delta(start_server, model):
    chat = await (await start_server()).engine.create_conversation("support")
    model.enqueue_reply("one ", "two")
    await chat.reply(sent := await chat.send("go"))

    *_, delta, final_event = [event async for event in chat.stream(sent)]
    assert (type(delta), delta.text, final_event.text) == (TextDelta, "one two", "one two")


async def test_deleting_a_conversation_cancels_its_reply(start_server, model):
    site = await start_server()
    chat = await site.create_chat()
    model.enqueue_reply("for ever", asyncio.Event())
    await chat.send("go", files=[await chat.upload(b"secret text", "a.txt")])
    await chat.read_events_until("text.delta")

    assert (await chat.api.delete(chat.path)).status_code == 204
    await model.abandoned.wait()
    assert get_status_and_code(await chat.post("again")) == (404, "not_found")
    assert list((site.engine.data / "files").iterdir()) == []
