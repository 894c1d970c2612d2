"""The page shows assistant messages that answer no user message."""

import asyncio

from playwright.async_api import expect


async def test_a_posted_message_appears_during_a_reply_and_after_a_reload(open_chat, model):
    chat = await open_chat()
    model.enqueue_reply("Looking", resume := asyncio.Event(), " it up.")
    await chat.send_message("Where is it?")
    await expect(chat.replies).to_have_text(["Looking"])
    [record] = await chat.site.engine.conversations("support")
    conversation = await chat.site.engine.conversation(record.id)
    label = await conversation.upload(b"Parcel 7", "label.txt")
    await conversation.post_message("**Shipped** <b>today</b>.", files=[label])
    await expect(chat.replies.locator("strong")).to_have_text("Shipped")
    resume.set()
    for _ in ("streamed", "reloaded"):
        await expect(chat.replies).to_have_text(["Looking it up.", "Shipped <b>today</b>."])
        await expect(chat.page.get_by_text("label.txt")).to_have_count(1)
        await expect(chat.page.locator(".message.reply[aria-busy]")).to_have_count(0)
        await chat.page.reload()
