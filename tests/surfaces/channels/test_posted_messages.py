"""Delivery of assistant messages that answer no user message."""

import asyncio

from tests.support.files import create_image
from tests.support.internals import count_active_conversations
from tests.support.server import wait_until
from tests.surfaces.channels.helpers import wait_for_deliveries


async def get_only_conversation(site):
    [record] = await site.engine.conversations("support")
    return await site.engine.conversation(record.id)


async def test_a_posted_message_reaches_a_chat_that_has_no_turn(start_channel, app):
    site = await start_channel()
    await app.send_text("/new")
    await wait_for_deliveries(site, app)
    conversation = await get_only_conversation(site)
    photo = await conversation.upload(create_image("BIKE"), "bike.png")
    await conversation.post_message("Your bike is ready.", files=[photo])
    assert (await wait_for_deliveries(site, app))[1:] == ["Your bike is ready.", "image"]


async def test_posted_messages_keep_their_order_across_a_restart(start_channel, app, model):
    site = await start_channel()
    model.enqueue_reply("Reply.", resume := asyncio.Event())
    await app.send_text("Hi")
    await wait_until(lambda: model.requests)
    conversation = await get_only_conversation(site)
    await conversation.post_message("One.")
    await conversation.post_message("Two.")
    await asyncio.sleep(0.3)  # Long enough for a delivery that did not wait for the reply.
    assert app.texts == []
    app.is_down = True
    resume.set()
    await wait_until(lambda: not count_active_conversations(site.engine))
    await site.engine.close()

    app.is_down = False
    assert await wait_for_deliveries(await start_channel(), app) == ["Reply.", "One.", "Two."]
