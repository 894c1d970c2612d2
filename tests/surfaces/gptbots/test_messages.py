"""Sending, in blocking and streaming modes, with the examples of GPTBots' manual."""

import asyncio
import base64
from itertools import groupby

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.node.run import run_node
from tests.support.files import create_image, read_speech_wav
from tests.support.server import FakeClock, wait_until
from tests.support.speech_service import run_speech_service
from tests.surfaces.gptbots.client import SEND_PATH, GptBotsClient, get_reply_text
from vaiven.surfaces.http import streaming

TEXT_DOCUMENT = {"base64_content": "SG9sYQ==", "format": "txt", "name": "note"}
SPEECH_SETTINGS = 'input.asr = "ears"\noutput.tts = { service = "ears", voice = "ana" }'


def list_event_codes(events):
    return [key for key, _ in groupby((event["code"], event["message"]) for event in events)]


def list_prompt_contents(model):
    return [m["content"] for m in model.requests[-1]["messages"][1:]]


async def test_the_documented_request_returns_the_documented_reply_and_history(start_server, model):
    async def serve_image(request):
        return web.Response(body=create_image("CHAIN"))

    (file_app := web.Application()).router.add_get("/chain.png", serve_image)
    site = await start_server(
        "input.max_attachments = 2",
        capabilities='accepts = ["image"]',
        server='allowed_private_networks = ["127.0.0.1/32"]',
    )
    client = await GptBotsClient.create(site)
    model.enqueue_reply("Yes, replace it.")
    async with TestServer(file_app, host="127.0.0.1") as file_server:
        photo = {"url": str(file_server.make_url("/chain.png")), "format": "png", "name": "chain"}
        content = [
            {"type": "text", "text": "Is this chain worn?"},
            {"type": "image", "image": [photo]},
            {"type": "document", "document": [TEXT_DOCUMENT]},
        ]
        reply = await client.send(content, short_term_memory=True, long_term_memory=False)

    assert "Hola" in model.get_user_text() and "image_url" in str(model.requests[-1])
    assert reply["output"] == [
        {
            "from_component_branch": "1",
            "from_component_name": "answer",
            "content": {"text": "Yes, replace it."},
        }
    ]
    assert reply["conversation_id"] == client.id and 10**9 < reply["create_time"] < 10**10
    tokens = reply["usage"]["tokens"]
    assert tokens["total_tokens"] == tokens["prompt_tokens"] + tokens["completion_tokens"] > 0
    assert tokens["prompt_tokens_details"] == {
        "audio_tokens": 0,
        "text_tokens": tokens["prompt_tokens"],
    }
    assert tokens["completion_tokens_details"] == {
        "reasoning_tokens": 0,
        "audio_tokens": 0,
        "text_tokens": tokens["completion_tokens"],
    }
    credits = ("total", "text_input", "text_output", "audio_input", "audio_output")
    assert reply["usage"]["credits"] == {f"{kind}_credits": 0.0 for kind in credits}

    history = await client.get_history()
    user_message, assistant_message = history["conversation_content"]
    assert (history["total"], user_message["parent_message_id"], user_message["role"]) == (
        2,
        "",
        "user",
    )
    assert user_message["create_time"] > 10**12
    text, image, _ = user_message["content"][0]["branch_content"]
    assert text == content[0]
    [stored_image] = image["image"]
    assert (await client.api.get(stored_image.pop("url"))).content == create_image("CHAIN")
    assert stored_image == {"format": "png", "name": "chain", "size": len(create_image("CHAIN"))}
    assert assistant_message["message_id"] == reply["message_id"]
    assert assistant_message["parent_message_id"] == user_message["message_id"]
    assert (await client.get_history(2, 1))["conversation_content"] == [assistant_message]


async def test_a_stream_has_the_manuals_order_and_every_line_is_an_event(
    start_server, model, monkeypatch
):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.05)
    model.enqueue_reply(0.2, "Yes, ", "replace it.")
    events = await (await GptBotsClient.create(await start_server())).stream(
        [{"type": "document", "document": TEXT_DOCUMENT}]
    )
    assert list_event_codes(events) == [
        (11, "MessageInfo"),
        (3, "Text"),
        (10, "FlowOutput"),
        (4, "Cost"),
        (0, "End"),
    ]
    assert {"code": 3, "message": "Text", "data": ""} in events
    assert get_reply_text(events) == "Yes, replace it."
    assert events[-3]["data"] == [
        {"content": "Yes, replace it.", "branch": None, "from_component_name": "answer"}
    ]
    assert events[0]["data"].keys() == {"message_id"}
    cost = events[-2]["data"]
    assert cost["total_tokens"] == cost["prompt_tokens"] + cost["completion_tokens"] > 0
    assert events[-1] == {"code": 0, "message": "End", "data": None}


async def test_microsofts_parser_reads_streams_blocking_replies_and_errors(
    start_server, model, monkeypatch
):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.05)
    site = await start_server()
    client = await GptBotsClient.create(site)
    for _ in range(2):
        model.enqueue_reply(0.2, "Yes.")
    unknown_conversation_body = client.build_body("Hi") | {"conversation_id": "c1"}
    bodies = [
        client.build_body("Hi", "streaming"),
        client.build_body("Hi"),
        unknown_conversation_body,
    ]
    script_input = {"url": site.url + SEND_PATH, "key": client.api.bearer, "bodies": bodies}
    streamed, [blocking_reply], [error] = await run_node("event-source.js", script_input)
    assert (get_reply_text(streamed), streamed[-1]["code"]) == ("Yes.", 0)
    assert (get_reply_text(blocking_reply), error["code"]) == ("Yes.", 40356)


async def test_the_newest_of_merged_requests_carries_the_reply(start_server, model):
    client = await GptBotsClient.create(await start_server(clock=FakeClock()))
    model.enqueue_reply("draft one", asyncio.Event())
    model.enqueue_reply("draft two", asyncio.Event())
    model.enqueue_reply("final")
    first = asyncio.create_task(client.stream("one", first_events := []))
    await wait_until(lambda: get_reply_text(first_events))
    second = asyncio.create_task(client.send("two"))
    assert (await first)[-1] == {"code": 0, "message": "End", "data": None, "merged": True}
    await wait_until(lambda: len(model.requests) == 2)
    third = await client.stream("three")

    assert [get_reply_text(reply) for reply in (first_events, await second, third)] == [
        "draft one",
        "",
        "final",
    ]
    assert (await second)["merged"] and "merged" not in third[-1]
    assert model.get_user_text() == "one\ntwo\nthree"


async def test_single_turn_refuses_a_second_request(start_server, model):
    client, resume = (
        await GptBotsClient.create(await start_server('input.send_mode = "single_turn"')),
        asyncio.Event(),
    )
    model.enqueue_reply("first", resume)
    first = asyncio.create_task(client.send("one"))
    await wait_until(lambda: model.requests)
    response = await client.api.post(SEND_PATH, json=client.build_body("two"))
    resume.set()
    assert (response.status_code, response.json()["reason"]) == (409, "reply_in_progress")
    assert get_reply_text(await first) == "first"


async def test_memory_is_stored_or_the_callers_own_or_off_for_one_call(start_server, model):
    client = await GptBotsClient.create(await start_server())
    await client.send([{"type": "document", "document": TEXT_DOCUMENT}])
    await client.send("two", short_term_memory=False)
    assert list_prompt_contents(model) == ["two"]
    caller_history = [
        {"role": "user", "content": "mine"},
        {"role": "assistant", "content": "yours"},
    ]
    await client.send("three", history=caller_history)
    assert list_prompt_contents(model) == ["mine", "yours", "three"]
    await client.send("four")
    assert "Hola" in list_prompt_contents(model)[0] and list_prompt_contents(model)[2::2] == [
        "two",
        "three",
        "four",
    ]


async def test_history_in_the_request_is_used_without_short_term_memory(start_server, model):
    client = await GptBotsClient.create(await start_server())
    await client.send("stored")
    history = [{"role": "user", "content": "mine"}, {"role": "assistant", "content": "yours"}]
    await client.send("two", history=history, short_term_memory=False)
    assert list_prompt_contents(model) == ["mine", "yours", "two"]


async def test_a_voice_message_gets_text_and_speech(start_server, model):
    async with run_speech_service("Is it worn?") as speech_server:
        client = await GptBotsClient.create(
            await start_server(SPEECH_SETTINGS, extra_toml=speech_server.build_toml("ears"))
        )
        audio_file = {
            "base64_content": base64.b64encode(read_speech_wav()).decode(),
            "format": "wav",
        }
        blocking_reply = await client.send([{"type": "audio", "audio": [audio_file]}])
        assert model.get_user_text() == "Is it worn?"
        events = await client.stream("Again")
        [audio] = blocking_reply["output"][0]["content"]["audio"]
        speech_response = await client.api.post(
            "/v1/text-to-audio", json={"id": blocking_reply["message_id"]}
        )
        assert speech_response.content == (await client.api.get(audio["audio"])).content
    assert (audio["transcript"], speech_response.headers["content-type"]) == (
        "Hello there.",
        "audio/mpeg",
    )
    clips = [event["data"] for event in events if event["code"] == 39]
    assert clips and all(
        not c["transcript"] and c["audioAnswer"].startswith("UklGR") for c in clips
    )
    [audio_file] = events[-3]["data"][0]["audioDatas"]
    assert audio_file.keys() == {"transcript", "url", "seconds"} and "componentId" in events[-3]
    assert audio_file["transcript"] == "Hello there."


@pytest.mark.parametrize(
    ("overrides", "code"),
    [
        ({"conversation_id": "c1"}, 40356),
        ({"response_mode": "soon"}, 40000),
        ({"response_mode": "webhook"}, 40000),
        ({"conversation_config": {"knowledge": {"data_ids": ["d"]}}}, 40000),
        ({"messages": [{"role": "user", "content": "x" * 100_001}]}, 20040),
        (
            {
                "messages": [
                    {"role": "user", "content": [{"type": "image", "image": TEXT_DOCUMENT}]}
                ]
            },
            40364,
        ),
        ({"messages": [{"role": "user", "content": [{"type": "document"}]}]}, 40000),
    ],
)
async def test_refusals_have_gptbots_codes(start_server, model, overrides, code):
    client = await GptBotsClient.create(await start_server('input.attachment_types = ["document"]'))
    response = await client.api.post(SEND_PATH, json=client.build_body("Hi") | overrides)
    assert (response.status_code, response.json()["code"], model.requests) == (200, code, [])


async def test_a_failed_reply_is_an_error_that_no_client_resends(start_server, model):
    client = await GptBotsClient.create(await start_server())
    for _ in range(2):
        model.enqueue_reply("Half", error="boom")
    response = await client.api.post(SEND_PATH, json=client.build_body("Hi"))
    assert (response.status_code, response.json()["code"]) == (200, 50000)
    assert [event["code"] for event in await client.stream("Hi")][-2:] == [50000, 0]


async def test_tool_output_for_the_user_is_returned_in_both_modes(start_server, model, tmp_path):
    (tmp_path / "t.py").write_text(
        "import vaiven\ndef book(): return vaiven.ToolResult('', '4711')"
    )
    tool = '[tools.book]\ntype = "python"\nfunction = "t.py:book"'
    client = await GptBotsClient.create(await start_server('tools = ["book"]', extra_toml=tool))
    for send_message in (client.send, client.stream):
        model.enqueue_reply(calls=(("book", {}),))
        model.enqueue_reply("Done.")
        assert sorted(get_reply_text(await send_message("Book it")).split()) == ["4711", "Done."]


async def test_a_merged_request_that_comes_back_as_history_is_asked_once(start_server, model):
    client = await GptBotsClient.create(await start_server(clock=FakeClock()))
    first = [{"type": "text", "text": "FIRST"}, {"type": "document", "document": TEXT_DOCUMENT}]
    model.enqueue_reply("DRAFT", asyncio.Event())
    first_task = asyncio.create_task(client.send(first))
    await wait_until(lambda: model.requests)
    history = [{"role": "user", "content": first}, {"role": "assistant", "content": "DRAFT"}]
    await client.send("SECOND", history=history)
    await first_task
    request_text = str(model.requests[-1])
    assert [request_text.count(word) for word in ("FIRST", "Hola", "DRAFT", "SECOND")] == [
        1,
        1,
        0,
        1,
    ]
