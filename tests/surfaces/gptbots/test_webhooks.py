"""Webhook mode, against a receiver on loopback."""

import asyncio
import base64
import hashlib
import hmac
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.internals import count_active_conversations
from tests.support.server import FakeClock, wait_until
from tests.support.speech_service import run_speech_service
from tests.surfaces.channels.helpers import get_delivery_errors, is_outbox_drained
from tests.surfaces.gptbots.client import GptBotsClient, get_reply_text
from vaiven.engine.delivery import dispatcher

SIGNING_KEY = b"0123456789abcdef01234567"


class WebhookReceiver:
    def __init__(self):
        self.attempt_ids, self.payloads, self.status = [], [], 200

    async def receive(self, request):
        body, headers = await request.read(), request.headers
        signed_content = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(
            hmac.new(SIGNING_KEY, signed_content, hashlib.sha256).digest()
        ).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
        assert headers["authorization"] == "Basic abc"
        self.attempt_ids.append(headers["webhook-id"])
        if self.status == 200:
            self.payloads.append(json.loads(body))
        return web.json_response({"code": 200, "msg": "success"}, status=self.status)


@pytest.fixture
async def receiver(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", f"whsec_{base64.b64encode(SIGNING_KEY).decode()}")
    monkeypatch.setenv("HOOK_AUTH", "Basic abc")
    monkeypatch.setattr(dispatcher, "FIRST_RETRY_SECONDS", 0.01)
    receiver, app = WebhookReceiver(), web.Application()
    app.router.add_post("/hook", receiver.receive)
    async with TestServer(app, host="127.0.0.1") as server:
        receiver.settings = (
            f'channels.webhook = {{ url = "{server.make_url("/hook")}", '
            'secret_env = "HOOK_SECRET", authorization_env = "HOOK_AUTH" }\n'
        )
        yield receiver


async def test_merged_requests_get_one_signed_post(start_server, model, receiver):
    site = await start_server(receiver.settings, clock=FakeClock())
    client = await GptBotsClient.create(site)
    model.enqueue_reply("draft", asyncio.Event())
    first = await client.send("one", "webhook")
    await wait_until(lambda: model.requests)
    await client.send("two", "webhook")
    await wait_until(lambda: is_outbox_drained(site))
    await client.send("not by webhook")
    [payload] = receiver.payloads
    assert (get_reply_text(payload), payload["message_id"]) == ("Hello there.", first["message_id"])


async def test_posts_are_retried_in_order_and_survive_a_restart(start_server, model, receiver):
    site, receiver.status = await start_server(receiver.settings), 503
    client = await GptBotsClient.create(site)
    model.enqueue_reply("first")
    model.enqueue_reply("Half", error="boom")
    await client.send("one", "webhook")
    await wait_until(lambda: len(receiver.attempt_ids) >= 3)
    await client.send("two", "webhook")
    await wait_until(
        lambda: len(model.requests) == 2 and not count_active_conversations(site.engine)
    )
    await site.engine.close()
    assert len(set(receiver.attempt_ids)) == 1

    receiver.status = 200
    site = await start_server(receiver.settings)
    await wait_until(lambda: is_outbox_drained(site))
    assert [(get_reply_text(p), p.get("code")) for p in receiver.payloads] == [
        ("first", None),
        ("", 50000),
    ]


async def test_an_undeliverable_post_records_its_error_after_the_last_retry(
    start_server, receiver, monkeypatch
):
    monkeypatch.setattr(dispatcher, "_MAX_FAILURES", 2)
    site, receiver.status = await start_server(receiver.settings), 500
    await (await GptBotsClient.create(site)).send("one", "webhook")
    assert "status 500" in (await wait_until(lambda: get_delivery_errors(site)))[0]
    assert len(receiver.attempt_ids) == 3


async def test_a_post_waits_for_its_speech(start_server, receiver):
    async with run_speech_service() as speech_server:
        tts_settings = 'output.tts = { service = "ears", voice = "ana" }'
        client = await GptBotsClient.create(
            await start_server(
                receiver.settings + tts_settings, extra_toml=speech_server.build_toml("ears")
            )
        )
        await client.send("one", "webhook")
        [payload] = await wait_until(lambda: receiver.payloads)
    audio_url = payload["output"][0]["content"]["audio"][0]["audio"]
    assert (await client.api.get(audio_url)).headers["content-type"] == "audio/mpeg"


async def test_the_probe_reports_what_the_receiver_did(start_server, receiver):
    api = await (await start_server(receiver.settings)).create_key_client()
    assert (await api.post("/v1/webhook/check")).json()["code"] == 200
    assert receiver.payloads[0]["istest"] is True
    receiver.status = 404
    assert "status 404" in (await api.post("/v1/webhook/check")).json()["message"]


async def test_a_posted_message_follows_the_reply_across_a_restart(start_server, model, receiver):
    site, receiver.status = await start_server(receiver.settings), 503
    client = await GptBotsClient.create(site)
    model.enqueue_reply("first", resume := asyncio.Event())
    accepted = await client.send("one", "webhook")
    conversation = await site.engine.conversation(accepted["conversation_id"])
    await conversation.post_message("Shipped.")
    resume.set()
    await wait_until(lambda: receiver.attempt_ids)
    await site.engine.close()

    receiver.status = 200
    site = await start_server(receiver.settings)
    await wait_until(lambda: is_outbox_drained(site))
    assert [get_reply_text(payload) for payload in receiver.payloads] == ["first", "Shipped."]
    assert len({payload["message_id"] for payload in receiver.payloads}) == 2


async def test_a_retried_turns_reply_has_its_own_webhook_id(start_server, model, receiver):
    client = await GptBotsClient.create(await start_server(receiver.settings))
    model.enqueue_reply("Half", error="boom")
    accepted = await client.send("one", "webhook")
    await wait_until(lambda: receiver.payloads)
    await client.api.post(f"/api/conversations/{accepted['conversation_id']}/retry")
    await wait_until(lambda: len(receiver.payloads) == 2, 10)
    assert get_reply_text(receiver.payloads[1]) == "Hello there."
    assert len(set(receiver.attempt_ids)) == 2
