"""What release 0.1.0 issued and documented still works. Never edit `released/`.

Its data directory was copied from a running server, with open turns on the native API, the
OpenAI API and Telegram, an undelivered Telegram reply, and a document waiting in the inbox.
"""

import inspect
import json
import shutil
import tomllib
from annotationlib import Format
from pathlib import Path

import pytest

import vaiven
from tests.docs.excerpts import assert_valid_excerpt
from tests.support.server import ChatClient, FakeClock, get_reply_texts, wait_until
from tests.support.telegram_server import FakeTelegramServer
from vaiven import readers

RELEASE = Path(__file__).parent / "released/0.1.0"
DOCUMENTED_MEMBERS = {
    vaiven.Engine: "create_conversation conversation conversations delete_user reconfigure",
    vaiven.Conversation: "upload send reply stream events messages stop retry rate delete",
    vaiven.Turn: "text files history instructions conversation number attempt id user variables "
    "attachments attachment write send status once done",
    vaiven.ToolContext: "user variables conversation idempotency_key",
    vaiven.ToolResult: "for_model for_person",
    vaiven.Attachment: "name data media_type",
    readers.Job: "path name format progress describe transcribe",
    readers.Reading: "text extent pages notices",
    readers.FormatReader: "format read gives detect",
}
DOCUMENTED_PARAMETERS = {
    vaiven.Engine: "settings data",
    vaiven.Engine.create_conversation: "agent user variables",
    vaiven.Engine.conversation: "agent",
    vaiven.Engine.conversations: "agent",
    vaiven.Engine.delete_user: "agent user",
    vaiven.Engine.reconfigure: "settings",
    vaiven.Conversation.upload: "name",
    vaiven.Conversation.send: "text files voice id",
    vaiven.Conversation.reply: "sent",
    vaiven.Conversation.stream: "sent",
    vaiven.Conversation.events: "after",
    vaiven.Conversation.messages: "before limit",
    vaiven.Conversation.rate: "reply feedback",
    vaiven.Turn.write: "text",
    vaiven.Turn.send: "part",
    vaiven.Turn.status: "label kind",
    vaiven.Turn.once: "key function",
}


def load_json(name):
    return json.loads((RELEASE / name).read_text("utf-8"))


async def test_tokens_links_and_open_turns_survive_an_upgrade(
    start_server, model, tmp_path, monkeypatch
):
    shutil.copytree(RELEASE / "data", tmp_path / "data")
    expected, clock = load_json("expected.json"), FakeClock()
    clock.now = expected["now"] + 60
    async with FakeTelegramServer() as telegram:
        monkeypatch.setenv("BOT_TOKEN", telegram.environment["BOT_TOKEN"])
        telegram.files[expected["telegram_file_id"]] = b"FLAMINGO"
        site = await start_server(f"{telegram.build_toml()}access.anonymous = true", clock=clock)

        chat = ChatClient(
            await site.create_client(expected["user_token"]), expected["user_conversation"]
        )
        assert get_reply_texts(await chat.read_events_until(turn=2)) == ["Hello there."] * 2
        assert (await chat.api.get(expected["file_url"])).content == b"PELICAN"
        client = await site.create_client(expected["anonymous_token"])
        assert len(await ChatClient(client, expected["anonymous_conversation"]).messages()) == 2

        for text in ("PELICAN", "HERON", "Be brief.", "FLAMINGO"):
            await wait_until(lambda text=text: text in str(model.requests))
        await telegram.wait_for_messages(3)
        assert telegram.texts[0].endswith("three chains.")
        assert telegram.texts[1:] == ["Hello there."] * 2
        await site.engine.close()


async def test_openapi_keeps_its_names(start_server):
    client = await (await start_server()).create_client()
    description, expected = (
        (await client.get("/openapi.json")).json(),
        load_json("openapi-names.json"),
    )
    for route, operation_id in expected["operations"].items():
        method, path = route.split()
        assert description["paths"][path][method]["operationId"] == operation_id
    for name, fields in expected["schemas"].items():
        assert set(fields) <= set(description["components"]["schemas"][name].get("properties", ()))


@pytest.mark.parametrize("example", load_json("settings-examples.json"), ids=lambda text: text[:30])
def test_a_documented_settings_example_is_valid(example):
    assert_valid_excerpt(tomllib.loads(example))


@pytest.mark.parametrize("public_class", DOCUMENTED_MEMBERS, ids=lambda cls: cls.__name__)
def test_documented_members_exist(public_class):
    constructor_names = public_class.__init__.__code__.co_names
    members = {*dir(public_class), *public_class.__annotations__, *constructor_names}
    assert set(DOCUMENTED_MEMBERS[public_class].split()) <= members


@pytest.mark.parametrize("function", DOCUMENTED_PARAMETERS, ids=lambda item: item.__qualname__)
def test_documented_parameters_keep_their_names(function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    assert set(DOCUMENTED_PARAMETERS[function].split()) <= signature.parameters.keys()
