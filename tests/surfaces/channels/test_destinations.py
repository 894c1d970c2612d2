"""A chat's conversation that also receives a GPTBots request in webhook mode."""

import asyncio

import pytest

from tests.support.server import FakeClock, wait_until
from tests.surfaces.channels.helpers import count_pending_inbox, wait_for_deliveries
from tests.surfaces.channels.test_posted_messages import get_only_conversation
from tests.surfaces.gptbots.client import get_reply_text
from tests.surfaces.gptbots.test_webhooks import receiver  # noqa: F401


@pytest.fixture
async def site(start_channel, receiver):  # noqa: F811
    site = await start_channel(receiver.settings, clock=FakeClock())
    site.webhook_payloads = receiver.payloads
    return site


async def send_webhook_request(site, text):
    body = {
        "conversation_id": (await get_only_conversation(site)).id,
        "response_mode": "webhook",
        "messages": [{"role": "user", "content": text}],
    }
    response = await (await site.create_key_client()).post("/v2/conversation/message", json=body)
    assert "message_id" in response.json()


async def test_each_reply_goes_to_the_channel_of_its_turn(site, app, model):
    model.enqueue_reply("For the chat.", resume := asyncio.Event())
    await app.send_text("Hi")
    await wait_until(lambda: model.requests)
    site.engine.clock.now += 6
    await send_webhook_request(site, "private")
    resume.set()
    assert await wait_for_deliveries(site, app) == ["For the chat."]
    assert list(map(get_reply_text, site.webhook_payloads)) == ["Re: private"]


async def test_a_webhook_reply_does_not_reach_the_chat_of_a_later_turn(site, app, model):
    await app.send_text("/new")
    await wait_for_deliveries(site, app)
    model.enqueue_reply("For the webhook.", resume := asyncio.Event())
    await send_webhook_request(site, "private")
    await wait_until(lambda: model.requests)
    site.engine.clock.now += 6
    await app.send_text("Hi")
    await app.wait_until_acknowledged()
    await wait_until(lambda: not count_pending_inbox(site))
    resume.set()
    assert (await wait_for_deliveries(site, app))[1:] == ["Re: Hi"]
    assert list(map(get_reply_text, site.webhook_payloads)) == ["For the webhook."]


async def test_a_posted_message_goes_to_the_chat_after_a_webhook_request(site, app):
    await app.send_text("Hi")
    await wait_for_deliveries(site, app)
    await send_webhook_request(site, "private")
    await (await get_only_conversation(site)).post_message("Shipped.")
    assert await wait_for_deliveries(site, app) == ["Re: Hi", "Shipped."]
    assert list(map(get_reply_text, site.webhook_payloads)) == ["Re: private"]
