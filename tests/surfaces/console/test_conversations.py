"""Searching, reading and exporting conversations."""

import csv
import io

from tests.support.server import FakeClock
from tests.surfaces.console.client import AGENT_PATH
from vaiven.store import search
from vaiven.surfaces.console import conversations

STOCK_TOOL = '[tools.stock]\ntype = "python"\nfunction = "shop.py:stock"'


async def create_answered_chat(operator, text, agent="support", **identity):
    chat = await operator.site.create_chat(agent, **identity)
    chat.reply = (await chat.send_and_wait(text))[-1]["reply"]
    return chat


async def search_conversation_ids(operator, **query):
    """Return the ids of the conversations that match `query`, from all pages."""
    entries, after = [], ""
    while after is not None:
        page = await operator.get(f"{AGENT_PATH}/conversations", after=after, **query)
        entries, after = entries + page["conversations"], page["after"]
    return [entry["id"] for entry in entries]


async def test_the_operator_sees_what_a_visitor_does_not(start_console, model, tmp_path):
    (tmp_path / "shop.py").write_text('def stock(part: str):\n    return "x" * 30000\n')
    operator = await start_console(
        'instructions = "Be brief."\ntools = ["stock"]', extra_toml=STOCK_TOOL
    )
    model.enqueue_reply(calls=(("stock", {"part": "tube"}),), thought="I should look.")
    chat = await operator.site.create_chat(user="ana")
    file = await chat.upload(b"PELICAN", "list.txt")
    reply = (await chat.send_and_wait("Any?", files=[file]))[-1]["reply"]
    await chat.api.post(f"{chat.path}/messages/{reply}/feedback", json={"feedback": "negative"})

    path = f"/console/api/conversations/{chat.id}"
    page = await operator.get(path)
    details, (call,) = page["details"][reply], page["calls"]
    request = details["requests"][0]
    assert request["instructions"] == model.requests[0]["messages"][0]["content"]
    assert "PELICAN" in "".join(request["message"])
    assert ("".join(request["reasoning"]), request["input_tokens"]) == ("I should look.", 11)
    assert 0 < details["first_text_seconds"] <= details["seconds"]
    assert (call["tool"], call["state"], "tube" in call["arguments"]) == ("stock", "done", True)
    assert call["result"].endswith("[The export has all 30,000 characters.]")
    assert page["messages"][1]["feedback"] == "negative"
    assert (await operator.api.get(page["messages"][0]["parts"][0]["url"])).text == "PELICAN"
    (exported,) = (await operator.get(f"{path}/export"))["conversations"]
    assert (exported["calls"][0]["result"], exported["details"]) == ("x" * 30000, page["details"])

    assert (await operator.api.delete(path)).status_code == 204
    assert await search_conversation_ids(operator) == []


async def test_search_takes_any_text_as_text(start_console, model):
    operator = await start_console(extra_toml='[agents.other]\nmodel = "main"')
    accented_chat = await create_answered_chat(operator, "Un ÑANDÚ\nveloz", user="marta")
    punctuation_chat = await create_answered_chat(
        operator, """50% off_"now" \\ '; DROP TABLE messages; --"""
    )
    model.enqueue_reply(status=403, error="No")
    failed = await create_answered_chat(operator, "Anything")
    await create_answered_chat(operator, "ñandú", "other")
    await accented_chat.api.post(
        f"{accented_chat.path}/messages/{accented_chat.reply}/feedback",
        json={"feedback": "positive"},
    )

    for text in ("ñandú veloz", "nandu", "MARTA", accented_chat.id):
        assert await search_conversation_ids(operator, text=text) == [accented_chat.id], text
    for text in ("%", "_", '"now"', "\\", "'; drop"):
        assert await search_conversation_ids(operator, text=text) == [punctuation_chat.id], text
    for text in ("text", "type", "5_", "\0"):
        assert await search_conversation_ids(operator, text=text) == [], text
    assert await search_conversation_ids(operator, text="hello there") == [
        punctuation_chat.id,
        accented_chat.id,
    ]
    assert await search_conversation_ids(operator, only="positive") == [accented_chat.id]
    assert await search_conversation_ids(operator, only="negative") == []
    assert await search_conversation_ids(operator, only="failed") == [failed.id]
    assert (await operator.api.get(f"{AGENT_PATH}/conversations?after=1'")).status_code == 422


async def test_pages_miss_and_repeat_nothing_even_at_one_instant(start_console, monkeypatch):
    monkeypatch.setattr(search, "BATCH_SIZE", 2)
    monkeypatch.setattr(search, "BATCHES_PER_PAGE", 2)
    monkeypatch.setattr(conversations, "_CONVERSATIONS_PER_PAGE", 3)
    monkeypatch.setattr(conversations, "_MESSAGES_PER_PAGE", 3)
    operator = await start_console(clock=FakeClock())
    chats = [
        await create_answered_chat(operator, "needle" if n % 4 == 0 else "hay") for n in range(10)
    ]

    assert await search_conversation_ids(operator) == sorted(
        (chat.id for chat in chats), reverse=True
    )
    needles = sorted((chat.id for chat in chats[::4]), reverse=True)
    assert await search_conversation_ids(operator, text="needle") == needles
    exported = await operator.get(f"{AGENT_PATH}/export", text="needle")
    assert [entry["id"] for entry in exported["conversations"]] == needles

    await chats[0].send_and_wait("more")
    path = f"/console/api/conversations/{chats[0].id}"
    last = await operator.get(path)
    first = await operator.get(path, before=last["before"])
    texts = [message["parts"][0]["text"] for message in first["messages"] + last["messages"]]
    assert (texts, first["before"]) == (["needle", "Hello there.", "more", "Hello there."], None)


async def test_a_turn_that_two_pages_share_has_its_calls_in_one(
    start_console, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(conversations, "_MESSAGES_PER_PAGE", 3)
    (tmp_path / "shop.py").write_text("def stock():\n    return 3\n")
    operator = await start_console('tools = ["stock"]', extra_toml=STOCK_TOOL)
    model.enqueue_reply(calls=(("stock", {}),))
    chat = await create_answered_chat(operator, "Any?")
    await chat.send_and_wait("Thanks")

    path = f"/console/api/conversations/{chat.id}"
    last = await operator.get(path)
    first = await operator.get(path, before=last["before"])
    assert first["messages"][-1]["turn"] == last["messages"][0]["turn"]
    assert (len(first["calls"]), len(last["calls"])) == (0, 1)


async def test_no_cell_of_a_csv_is_a_formula(start_console, model):
    operator = await start_console()
    chat = await operator.site.create_chat(user="ana")
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1"]
    for text in formulas:
        model.enqueue_reply('Ñ, "quoted"\nline')
        await chat.send_and_wait(text, files=[await chat.upload(b"a", "=2.txt")])

    content = (await operator.api.get(f"{AGENT_PATH}/export", params={"format": "csv"})).content
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    assert [row["text"].replace(" ", "") for row in rows[::2]] == [
        f"'{formula.strip()}" for formula in formulas
    ]
    assert {row["files"] for row in rows[::2]} == {"'=2.txt"}
    assert (rows[1]["text"], rows[1]["input_tokens"]) == ('Ñ, "quoted"\nline', "11")
