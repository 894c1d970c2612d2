import io
import logging

import pytest
from PIL import Image

from tests.support.files import create_image
from tests.support.server import get_status_and_code, wait_until
from tests.support.telegram_server import BOT, TOKEN
from tests.surfaces.channels.helpers import PUBLIC_URL_SETTING, only_channel, wait_for_deliveries

pytestmark = only_channel("telegram")

PATH = "/channels/support/telegram"
GROUP = {"id": -500, "type": "supergroup"}


async def test_the_webhook_needs_its_secret(start_channel, app, model):
    site = await start_channel(channel=app.build_toml(receive="webhook"), server=PUBLIC_URL_SETTING)
    assert await wait_until(lambda: app.webhook.get("url")) == f"https://bot.example{PATH}"
    api, valid_secret = await site.create_client(), app.webhook["secret_token"]
    update = {"update_id": 1, "message": app.build_message(text="Hi")}

    def post_update(secret, body=update):
        return api.post(PATH, json=body, headers={"x-telegram-bot-api-secret-token": secret})

    for secret in ("", valid_secret[:-1], TOKEN):
        assert get_status_and_code(await post_update(secret)) == (403, "forbidden")
    assert (await post_update(valid_secret, {"message": {"text": 3}})).status_code == 200
    assert await wait_for_deliveries(site, app) == []
    await post_update(valid_secret)
    assert await wait_for_deliveries(site, app) == ["Re: Hi"]


async def test_polling_takes_no_webhook_and_removes_only_its_own(start_channel, app, caplog):
    app.webhook = {"url": "https://other.example/hook"}
    site = await start_channel()
    assert get_status_and_code(await (await site.create_client()).post(PATH, json={})) == (
        404,
        "not_found",
    )
    await wait_until(lambda: "webhook is active" in caplog.text)
    assert app.webhook
    app.webhook = {"url": f"https://bot.example{PATH}"}
    await app.wait_until_ready()
    assert not app.webhook


async def test_start_is_answered_with_the_greeting(start_channel, app, model):
    site = await start_channel('page.greeting = "Hello!"\npage.privacy_notice = "We keep chats."')
    await app.send_text("/start")
    assert (await wait_for_deliveries(site, app), model.requests) == (
        ["We keep chats.", "Hello!"],
        [],
    )


async def test_a_username_may_be_listed(start_channel, app):
    site = await start_channel(channel=app.build_toml('["@ana2002"]'))
    await app.send_text("one")
    await app.send_text("two", sender=app.other_user_address)
    assert await wait_for_deliveries(site, app) == ["Re: two"]


async def test_a_group_is_answered_when_addressed_and_in_its_topic(start_channel, app, model):
    site = await start_channel(channel=app.build_toml("[-500]"))
    in_topic = {"chat": GROUP, "is_topic_message": True, "message_thread_id": 7}
    await app.send_text("Lunch?", chat=GROUP)
    await app.send_text("@Shop_bot PELICAN", **in_topic)
    await wait_for_deliveries(site, app)
    bot_message = {"message_id": 1, "date": 1, "chat": GROUP, "from": BOT, "text": "Hello"}
    await app.send_text("Why?", chat=GROUP, reply_to_message=bot_message)
    assert await wait_for_deliveries(site, app) == ["Re: PELICAN", "Re: Why?"]
    assert [each.chat for each in app.sent_messages] == ["-500:7", "-500"]
    assert model.get_user_text() == "[From: Ana]\n[In reply to]\n> Hello\nWhy?"
    assert "PELICAN" not in str(model.requests[-1])


@pytest.mark.parametrize("receive", ["polling", "webhook"])
async def test_privacy_mode_is_logged_at_startup(start_channel, app, caplog, receive):
    app.privacy_mode = True
    site = await start_channel(channel=app.build_toml("[-500]", receive), server=PUBLIC_URL_SETTING)
    await wait_until(lambda: "/setprivacy" in caplog.text and (app.active_poll or app.webhook))
    await app.send_text("@shop_bot Lost?", chat=GROUP)
    await app.send_text("/ask@shop_bot Open?", chat=GROUP)
    assert await wait_for_deliveries(site, app) == ["Re: /ask Open?"]


async def test_nothing_is_logged_with_privacy_mode_off(start_channel, app, caplog):
    await start_channel(channel=app.build_toml("[-500]"))
    await app.wait_until_ready()
    assert "/setprivacy" not in caplog.text


async def test_a_long_table_keeps_its_links_within_the_entity_limit(start_channel, app, model):
    site = await start_channel()
    rows = (f"| part {n} | 5 | red | [page](https://a.example/{n}) |\n" for n in range(30))
    model.enqueue_reply("| Name | Price | Colour | Link |\n|-|-|-|-|\n", *rows)
    await app.send_text("List them")
    assert len(await wait_for_deliveries(site, app)) == 2
    markup = "".join(message.markup for message in app.sent_messages)
    assert (markup.count("<a href"), markup.count("<b>")) == (30, 120)


async def test_refused_markup_is_sent_again_as_plain_text(start_channel, app, model):
    site, app.rejects_markup = await start_channel(), True
    model.enqueue_reply("**a** < b")
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["a < b"]


async def test_a_picture_that_is_too_narrow_goes_as_a_document(start_channel, app, model):
    site = await start_channel()
    Image.new("RGB", (2100, 100)).save(narrow_image := io.BytesIO(), "PNG")
    model.enqueue_reply("Here.", image=narrow_image.getvalue())
    await app.send_text("Draw it")
    assert await wait_for_deliveries(site, app) == ["Here.", "document"]


async def test_a_file_over_the_bot_apis_limit_is_not_asked_for(start_channel, app):
    site = await start_channel()
    await app.send_document(bytes(21 * 2**20), "long.txt")
    assert await wait_for_deliveries(site, app) == ["The file is larger than 20 MB."]


async def test_the_token_reaches_no_log_and_no_model(start_channel, app, model, caplog):
    caplog.set_level(logging.DEBUG)
    site, app.is_down = await start_channel(), True
    await app.send_photo(create_image("CHAIN"), "Worn?")
    await wait_until(lambda: app.failure_count)
    app.is_down = False
    assert await wait_for_deliveries(site, app) == ["Re: Worn? (1 pictures)"]
    assert "/file/botTOKEN/" in caplog.text and "could not download" in caplog.text
    assert TOKEN.partition(":")[2] not in caplog.text + str(model.requests)


@pytest.mark.parametrize("statuses", [[400, 400], [403], [404]])  # A 400 is tried as plain text.
async def test_a_proxys_error_page_loses_no_reply_and_shows_no_token(
    start_channel, app, caplog, statuses
):
    site, app.proxy_statuses = await start_channel(), list(statuses)
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["Re: Hi"]
    assert "something other than Telegram answered" in caplog.text
    assert TOKEN.partition(":")[2] not in caplog.text


async def test_a_wrong_token_is_reported_by_its_variable(start_channel, monkeypatch, caplog):
    monkeypatch.setenv("BOT_TOKEN", "1:mistyped")
    await start_channel()
    await wait_until(lambda: "Telegram rejects the token in BOT_TOKEN" in caplog.text)
    assert "mistyped" not in caplog.text
