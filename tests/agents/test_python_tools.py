import asyncio
import io
import re
import sys
import threading
import zipfile
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.agents.helpers import (
    call_tool,
    collect_events,
    get_statuses,
    get_tool_results,
    send_and_wait,
)
from tests.support.files import create_image, create_pdf, create_video
from tests.support.vendor_servers.server import Reply
from vaiven import Attachment, Refused, SettingsError, ToolContext, ToolError, ToolResult
from vaiven.speech import AudioClip


def create_zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a")
    return buffer.getvalue()


class Address(BaseModel):
    city: str


async def test_annotations_are_the_schema_and_identity_is_not_in_it(start_conversation, model):
    def book_repair(
        day: date,
        to: Address,
        context: ToolContext,
        schema: Literal["road", "city"] = "city",
        seats: Annotated[int, Field(description="How many", le=4)] = 1,
    ):
        """Book a repair."""
        assert threading.current_thread() is not threading.main_thread()
        return [day.weekday(), to.city, schema, seats, context.user, context.variables["plan"]]

    chat = await start_conversation(book=book_repair)
    arguments = {"day": "2027-01-05", "to": {"city": "Lugo"}}
    assert await call_tool(chat, model, "book", arguments) == '[1,"Lugo","city",1,"íñigo","gold"]'
    schema_entry = model.requests[0]["tools"][0]["function"]
    assert schema_entry["description"] == "Book a repair."
    assert list(schema_entry["parameters"]["properties"]) == ["day", "to", "schema", "seats"]
    assert schema_entry["parameters"]["properties"]["seats"]["description"] == "How many"
    for invalid_value in ({"context": {"user": "boss"}}, {"seats": 9}, {"day": "soon"}):
        assert "invalid arguments" in await call_tool(
            chat, model, "book", arguments | invalid_value
        )


async def test_type_aliases_are_resolved(start_conversation, model):
    type Caller = ToolContext
    type Many[T] = Annotated[list[T], Field(description="Of the damage")]
    type Photos = Many[Attachment]
    type Tree = list[Tree] | int

    def file_claim(who: Caller, photos: Photos, parts: Tree):
        return [who.user, [photo.name for photo in photos], parts]

    chat = await start_conversation(claim=file_claim)
    photo = await chat.upload(create_image("7"), "a.png")
    arguments = {"photos": [photo.id], "parts": [1, [2]]}
    assert (
        await call_tool(chat, model, "claim", arguments, files=[photo])
        == '["íñigo",["a.png"],[1,[2]]]'
    )
    schema_entry = model.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert list(schema_entry) == ["photos", "parts"]
    assert "Of the damage" in schema_entry["photos"]["items"]["description"]


async def test_identity_cannot_be_part_of_what_the_model_writes(start_conversation):
    class Order(BaseModel):
        context: ToolContext

    type Quoted = "ToolContext"

    def place_order(order: Order): ...
    def cancel_order(context: Quoted): ...

    for function in (place_order, cancel_order):
        with pytest.raises(SettingsError, match="ToolContext as a parameter of its own"):
            await start_conversation(tool=function)


async def test_an_alias_of_an_unknown_name_is_a_settings_error(start_conversation):
    type Money = Decimal  # noqa: F821

    def pay_amount(amount: Money): ...

    with pytest.raises(SettingsError, match="'Decimal' is not defined"):
        await start_conversation(pay=pay_amount)


async def test_every_failure_goes_back_to_the_model_without_secrets(start_conversation, model):
    async def raise_error(how: str):
        if how == "hang":
            await asyncio.Event().wait()
        raise {
            "polite": ToolError("no such order"),
            "crash": OSError("postgres://admin:hunter2@db"),
            "cancel": asyncio.CancelledError(),
        }[how]

    extra_toml = "[tools.fail]\ntimeout_seconds = 0.05"
    chat = await start_conversation(
        extra_toml=extra_toml, fail=raise_error, leave=lambda: sys.exit(1)
    )
    assert await call_tool(chat, model, "fail", {"how": "polite"}) == "Error: no such order"
    crash_result = await call_tool(chat, model, "fail", {"how": "crash"})
    assert crash_result == "Error: the tool failed with OSError."
    assert "no answer within" in await call_tool(chat, model, "fail", {"how": "hang"})
    assert "failed" in await call_tool(chat, model, "fail", {"how": "cancel"})
    assert "failed" in await call_tool(chat, model, "leave")


async def test_calls_run_in_parallel_and_keep_their_order(start_conversation, model):
    barrier = threading.Barrier(3, timeout=20)

    def wait_for_barrier(name: str):
        barrier.wait()
        return name + "\0\ud800"

    chat = await start_conversation("output.show_tool_status = true", meet=wait_for_barrier)
    model.enqueue_reply(calls=tuple(("meet", {"name": name}) for name in "abc"))
    events = await collect_events(chat)
    assert get_tool_results(model) == ["a\ufffd", "b\ufffd", "c\ufffd"]
    assert get_statuses(events) == [("Working", "running")] * 3 + [("Working", "done")] * 3


async def test_rounds_are_capped(start_conversation, model):
    runs = []
    chat = await start_conversation("max_tool_rounds = 2", again=lambda: runs.append(1))
    model.respond = lambda request: Reply(("Enough",), calls=(("again", {}),))
    await send_and_wait(chat)
    assert len(runs) == 2
    assert [request.get("tool_choice") for request in model.requests] == [None, None, "none"]


async def test_a_tool_sends_the_user_all_six_part_types(start_conversation, model, tmp_path):
    (manual := tmp_path / "manual.pdf").write_bytes(create_pdf(["Oil the chain"]))
    outputs = [
        "Your code is 7",
        Attachment("chart", create_image("7")),
        Attachment("bell.wav", AudioClip(b"\0\1" * 800, 8000).encode_wav()),
        Attachment("demo.mp4", create_video("7")),
        manual,
        Attachment("not really.png", create_zip()),
    ]
    chat = await start_conversation(give=lambda: ToolResult("sent", outputs))
    model.enqueue_reply(calls=(("give", {}),))
    _, text, *files = (await send_and_wait(chat)).parts
    assert text.text == "Your code is 7"
    assert [part.type for part in files] == ["image", "audio", "video", "document", "file"]
    assert files[0].name == "chart.png"
    stored_path = await chat.get_file_path(files[3].id)
    assert stored_path.read_bytes() == manual.read_bytes()


async def test_a_file_past_the_size_limit_is_not_sent(start_conversation, model):
    get_attachment = lambda: Attachment("a.png", create_image("7"))  # noqa: E731
    chat = await start_conversation(extra_toml="[limits]\nimage_mb = 0.0001", give=get_attachment)
    assert "could not be sent" in await call_tool(chat, model, "give")


async def test_an_attachment_is_taken_by_reference_from_this_conversation_only(
    start_conversation, model
):
    def get_sizes(file: Attachment, more: list[Attachment] | None = None):
        return [(attachment.name, len(attachment.data)) for attachment in (file, *(more or ()))]

    chat = await start_conversation('input.attachments = "llm"', weigh=get_sizes)
    uploaded = await chat.upload(b"\x00\x01\xfe" * 10, "part.stl")
    arguments = {"file": uploaded.id, "more": ["part.stl"]}
    result = await call_tool(chat, model, "weigh", arguments, files=[uploaded])
    assert result == '[["part.stl",30],["part.stl",30]]'
    assert re.search(f'id="{uploaded.id}"', model.get_user_text(0))
    other = await start_conversation.engine.create_conversation("support", user="íñigo")
    for reference in (uploaded.id, f"../{chat.id}/{uploaded.id}", "part.stl"):
        assert "no such attachment" in await call_tool(other, model, "weigh", {"file": reference})


async def test_an_unknown_format_is_refused_without_an_attachment_tool(start_conversation):
    chat = await start_conversation(plain=lambda: "")
    with pytest.raises(Refused, match="unknown format"):
        await chat.upload(b"\x00\x01\xfe" * 10, "part.stl")


async def test_functions_are_found_from_the_settings_file(
    start_server, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shop_prices.py").write_text("def price(): return 12")
    (tmp_path / "shop.py").write_text(
        "from shop_prices import price\ndef twice(): return 2 * price()"
    )
    tools = """[tools]
    a = { type = "python", function = "shop_prices:price" }
    b = { type = "python", function = "shop.py:twice" }"""
    chat = await (await start_server('tools = ["a", "b"]', extra_toml=tools)).create_chat()
    model.enqueue_reply(calls=(("a", {}), ("b", {})))
    await chat.send_and_wait("Hi")
    assert get_tool_results(model) == ["12", "24"]
    for invalid_value, cause in (
        ("shop.py:nope", 'defines no "nope"'),
        ("no.py:twice", "there is no file"),
    ):
        with pytest.raises(SettingsError, match=f"tools.b.function: .*{cause}"):
            await start_server(
                'tools = ["b"]', extra_toml=tools.replace("shop.py:twice", invalid_value)
            )
