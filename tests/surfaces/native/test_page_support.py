"""What the page relies on in the native API."""

import asyncio

import pytest

from tests.support.server import get_status_and_code
from vaiven.settings_file import load_settings

LIMITS = "[limits]\nimage_mb = 1\ndocument_mb = 2\naudio_mb = 2\nfile_mb = 2\nvideo_mb = 3"
TOOL = '[tools.stock]\ntype = "python"\nfunction = "shop.py:stock"\nlabel = "Checking"'


async def test_stop_ends_only_the_turn_that_it_names(start_server, model):
    chat = await (await start_server("input.merge_seconds = 0")).create_chat()
    model.enqueue_reply("First", asyncio.Event())
    model.enqueue_reply("Second", asyncio.Event())
    await chat.send("one")
    await chat.read_events_until("text.delta")
    await chat.send("two")
    for turn in (2, 1, 1, 7):
        (await chat.api.post(f"{chat.path}/stop", json={"turn": turn})).raise_for_status()
    assert [message.get("status") for message in await chat.messages()] == [None, "stopped", None]

    for body in ({"turn": 0}, {"turn": "2"}, {"trun": 2}):
        response = await chat.api.post(f"{chat.path}/stop", json=body)
        assert get_status_and_code(response) == (422, "invalid_request")
    (await chat.api.post(f"{chat.path}/stop")).raise_for_status()
    assert (await chat.messages())[-1]["status"] == "stopped"


@pytest.mark.parametrize("chunked", [False, True])
async def test_an_oversized_upload_error_names_the_limit_of_its_type(start_server, chunked):
    chat = await (await start_server(extra_toml=LIMITS)).create_chat()
    for name, expected in (
        ("scan.PDF", "The file is larger than 2 MB, the limit for document files."),
        ("año.heic", "The file is larger than 1 MB, the limit for image files."),
        ("unknown", "The file is larger than 3 MB."),
    ):
        files = {"file": (name, bytes(2**22))}
        request = chat.api.build_request("POST", f"{chat.path}/files", files=files)
        if chunked:
            del request.headers["content-length"]
            request.headers["transfer-encoding"] = "chunked"
        response = await chat.api.send(request)
        assert get_status_and_code(response) == (413, "file_too_large")
        assert response.json()["error"]["message"] == expected


async def test_each_page_of_messages_has_its_statuses_while_they_are_shown(
    start_server, model, tmp_path
):
    (tmp_path / "shop.py").write_text("def stock():\n    return '3'\n")
    agent = 'tools = ["stock"]\noutput.show_tool_status = true\noutput.show_workflow_status = true'
    site = await start_server(agent, capabilities="calls_tools = true", extra_toml=TOOL)
    chat = await site.create_chat()
    for _ in range(3):
        model.enqueue_reply(calls=(("stock", {}),))
        await chat.send_and_wait("Any tubes?")

    async def list_statuses(**query):
        page = (await chat.api.get(f"{chat.path}/messages", params=query)).json()
        return [(status["turn"], status["label"], status["state"]) for status in page["statuses"]]

    assert await list_statuses() == [(turn, "Checking", "done") for turn in (1, 2, 3)]
    assert await list_statuses(limit=1) == [(3, "Checking", "done")]
    assert await list_statuses(limit=2, before="2.0") == [(1, "Checking", "done")]

    path = site.engine.settings_path
    path.write_text(path.read_text().replace("tool_status = true", "tool_status = false"))
    await site.engine.reconfigure(load_settings(path))
    assert await list_statuses() == []


async def test_a_turn_keeps_its_statuses_after_a_message_was_posted(start_server, model, tmp_path):
    (tmp_path / "shop.py").write_text("def stock():\n    return '3'\n")
    agent = 'tools = ["stock"]\noutput.show_tool_status = true'
    site = await start_server(agent, capabilities="calls_tools = true", extra_toml=TOOL)
    chat = await site.create_chat()
    model.enqueue_reply(resume := asyncio.Event(), calls=(("stock", {}),))
    await chat.send("Any tubes?")
    await (await site.engine.conversation(chat.id)).post_message("One moment.")
    resume.set()
    await chat.read_events_until()
    page = (await chat.api.get(f"{chat.path}/messages", params={"before": "2.0"})).json()
    assert [(status["turn"], status["state"]) for status in page["statuses"]] == [(1, "done")]
