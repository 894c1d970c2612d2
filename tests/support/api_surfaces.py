"""Surface drivers for the OpenAI API, the GPTBots API and the chat page. See `surfaces.py`."""

import asyncio
import os
from unittest import mock

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.server import wait_until
from tests.support.surfaces import ANSWER, QUESTIONS, read_raw_events, register_surface
from tests.surfaces.gptbots.client import SEND_PATH, GptBotsClient
from vaiven.surfaces.gptbots import GPTBOTS
from vaiven.surfaces.openai import OPENAI
from vaiven.surfaces.page import routes as page


@register_surface(covers=OPENAI, shows_status=False)
async def exercise_openai_api(harness):
    api = await (await harness.start_server()).create_key_client()
    stream_options = {"stream": True, "stream_options": {"include_usage": True}}
    for options in ({}, stream_options):
        for question in QUESTIONS:
            body = {"model": "support", "messages": [{"role": "user", "content": question}]}
            harness.record_output(
                response := await api.post("/v1/chat/completions", json=body | options)
            )
            assert (ANSWER in response.text) == (question == QUESTIONS[0])
    for path in ("/v1/models", "/v1/models/support"):
        harness.record_output((await api.get(path)).raise_for_status())


@register_surface(covers=GPTBOTS)
async def exercise_gptbots_api(harness):
    site = await harness.start_server()
    for mode, accept in (
        ("blocking", "*/*"),
        ("blocking", "text/event-stream"),
        ("streaming", "*/*"),
    ):
        client = await GptBotsClient.create(site)
        for question in QUESTIONS:
            body = client.build_body(question, mode)
            harness.record_output(
                response := await client.api.post(SEND_PATH, json=body, headers={"accept": accept})
            )
            assert (ANSWER in response.text) == (question == QUESTIONS[0])
        harness.record_output(history := await client.get_history())
        reply_id = history["conversation_content"][1]["message_id"]
        audio_response = await client.api.post("/v1/text-to-audio", json={"id": reply_id})
        assert audio_response.headers["content-type"] == "audio/mpeg"
        harness.record_output(audio_response)
    query = {"conversation_type": "ALL", "start_time": 0, "end_time": 2**42}
    query |= {"page": 1, "page_size": 10}
    harness.record_output(
        list_response := await client.api.get("/v1/bot/conversation/page", params=query)
    )
    assert list_response.json()["total"] == 3
    harness.record_output((await client.api.get("/v1/bot/detail")).raise_for_status())


@register_surface(shows_status=False)
async def exercise_gptbots_webhook(harness):
    webhook_requests = []

    async def handle_webhook(request):
        webhook_requests.append((request.raw_headers, await request.read()))
        return web.Response()

    (receiver := web.Application()).router.add_post("/hook", handle_webhook)
    async with TestServer(receiver, host="127.0.0.1") as server:
        webhook = f'{{ url = "{server.make_url("/hook")}", secret_env = "HOOK_SECRET" }}'
        with mock.patch.dict(os.environ, HOOK_SECRET="secret"):
            client = await GptBotsClient.create(
                await harness.start_server(f"channels.webhook = {webhook}")
            )
            for count, question in enumerate(QUESTIONS, 1):
                harness.record_output(await client.send(question, "webhook"))
                await wait_until(lambda count=count: len(webhook_requests) == count)
    harness.record_output(*webhook_requests)


@register_surface(covers=[page.routes])
async def exercise_chat_page(harness):
    api = await (await harness.start_server()).create_visitor_client(user="ana")
    chat = await api.create_chat()
    # The script and the icon are the same for every agent.
    for path in ("/chat/support", "/chat/support/launcher"):
        harness.record_output((await api.get(path)).raise_for_status())
    harness.record_output(await api.get("/"))
    api.params = {"html": "true"}
    live_task = asyncio.create_task(read_raw_events(api, chat.path, len(QUESTIONS)))
    for question in QUESTIONS:
        harness.record_output(await chat.send_and_wait(question))
    replayed_events = await read_raw_events(api, chat.path, len(QUESTIONS))
    stored_messages = (await api.get(f"{chat.path}/messages")).text
    for output in (await live_task, replayed_events, stored_messages):
        assert f"{ANSWER} of them.</p>" in output
        harness.record_output(output)
