import io
import json

import pytest
from PIL import Image

from tests.support.files import create_image
from tests.support.server import get_status_and_code
from tests.support.whatsapp_server import (
    PATH,
    VERIFY_TOKEN,
    build_notification,
    build_signature_headers,
    get_user_id,
)
from tests.surfaces.channels.helpers import (
    PUBLIC_URL_SETTING,
    TTS_SETTINGS,
    get_delivery_errors,
    only_channel,
    wait_for_deliveries,
)
from vaiven.surfaces.channels.localization import load_translations

pytestmark = only_channel("whatsapp")


async def test_verification_echoes_the_challenge_for_the_right_token(start_channel):
    api = await (await start_channel()).create_client()
    query = {"hub.mode": "subscribe", "hub.challenge": "1158201444"}
    verified = await api.get(PATH, params=query | {"hub.verify_token": VERIFY_TOKEN})
    assert (verified.status_code, verified.text) == (200, "1158201444")
    for invalid_query in ({}, {"hub.verify_token": "mañana"}):
        assert get_status_and_code(await api.get(PATH, params=query | invalid_query)) == (
            403,
            "forbidden",
        )
    assert get_status_and_code(await api.get("/channels/other/whatsapp")) == (404, "not_found")


async def test_only_a_signed_body_for_this_number_is_taken(start_channel, app):
    site = await start_channel()
    api, messages = await site.create_client(), [app.build_message("text", {"body": "Hi"})]
    body, other_number_body = (
        build_notification(messages=messages),
        build_notification("999", messages=messages),
    )
    for headers in (
        {},
        build_signature_headers(body, "another secret"),
        build_signature_headers(body + b" "),
    ):
        assert get_status_and_code(await api.post(PATH, content=body, headers=headers)) == (
            403,
            "forbidden",
        )
    assert (
        await api.post(
            PATH, content=other_number_body, headers=build_signature_headers(other_number_body)
        )
    ).status_code == 200
    assert (
        await api.post(PATH, content=b"[]", headers=build_signature_headers(b"[]"))
    ).status_code == 422
    assert await wait_for_deliveries(site, app) == []
    await api.post(PATH, content=body, headers=build_signature_headers(body))
    assert await wait_for_deliveries(site, app) == ["Re: Hi"]


async def test_a_user_without_a_phone_number_is_not_confused_with_another(start_channel, app):
    site = await start_channel()
    hidden = app.build_message("text", {"body": "hidden"})
    del hidden["from"]
    known = app.build_message("text", {"body": "known"}, app.other_user_address)
    contacts = [{"user_id": get_user_id(app.user_address)}, {"wa_id": app.other_user_address}]
    await app.deliver_update(contacts=contacts, messages=[hidden, known])
    await wait_for_deliveries(site, app)
    assert {message.chat: message.text for message in app.sent_messages} == {
        get_user_id(app.user_address): "Re: hidden",
        app.other_user_address: "Re: known",
    }


async def test_a_failed_delivery_is_recorded_and_the_chat_goes_on(start_channel, app, caplog):
    site = await start_channel()
    await app.send_text("one")
    await wait_for_deliveries(site, app)
    errors = [{"code": 131047, "title": "Re-engagement message"}]
    await app.deliver_update(
        statuses=[{"id": app.sent_messages[0].id, "status": "failed", "errors": errors}]
    )
    assert get_delivery_errors(site) == ["131047 Re-engagement message"]
    assert "131047" in caplog.text
    await app.send_text("two")
    assert await wait_for_deliveries(site, app) == ["Re: one", "Re: two"]


async def test_a_cart_is_described(start_channel, app, model):
    site = await start_channel()
    item = {"product_retailer_id": "bell-7", "quantity": 2, "item_price": 4.5, "currency": "EUR"}
    await app.send_message(
        "order", {"catalog_id": "88", "text": "By Friday?", "product_items": [item]}
    )
    await wait_for_deliveries(site, app)
    assert (
        model.get_user_text() == "[Cart: catalog 88]\n> 2 × product bell-7 at 4.5 EUR\nBy Friday?"
    )


@pytest.mark.parametrize(
    ("response_json", "expected"),
    [
        (
            json.dumps({"flow_token": "SECRET", "name": "Añá", "days": ["mon"], "lock": False}),
            '> name: Añá\n> days: ["mon"]\n> lock: false',
        ),
        ("not JSON", "> not JSON"),
    ],
)
async def test_a_completed_form_is_described(start_channel, app, model, response_json, expected):
    site = await start_channel()
    form = {"name": "flow", "body": "Sent", "response_json": response_json}
    await app.send_message("interactive", {"type": "nfm_reply", "nfm_reply": form})
    await wait_for_deliveries(site, app)
    assert model.get_user_text() == f"[Completed form]\n{expected}"


async def test_the_product_or_ad_that_a_message_refers_to_is_described(start_channel, app, model):
    site = await start_channel()
    product = {"catalog_id": "88", "product_retailer_id": "bell-7"}
    await app.send_text("In stock?", context={"id": "wamid.0", "referred_product": product})
    await wait_for_deliveries(site, app)
    assert model.get_user_text() == "[About product: bell-7, catalog 88]\nIn stock?"
    ad = {"source_type": "ad", "source_url": "https://fb.example/1", "ctwa_clid": "CLICK"}
    await app.send_text("How much?", referral=ad | {"headline": "Red bells", "body": "Half price"})
    await wait_for_deliveries(site, app)
    assert model.get_user_text() == (
        "[In response to the ad]\n> Red bells\n> Half price\n> https://fb.example/1\nHow much?"
    )


@pytest.mark.parametrize(
    ("mode", "format_name"),
    [("P", "PNG"), ("1", "PNG"), ("LA", "PNG"), ("I;16", "PNG"), ("CMYK", "JPEG"), ("L", "JPEG")],
)
async def test_an_image_is_converted_to_8_bit_rgb(start_channel, app, model, mode, format_name):
    site = await start_channel()
    Image.new(mode, (64, 48)).save(image := io.BytesIO(), format_name)
    model.enqueue_reply("Here it is.", image=image.getvalue())
    await app.send_text("Draw it")
    assert await wait_for_deliveries(site, app) == ["Here it is.", "image"]
    assert Image.open(io.BytesIO(app.sent_messages[1].file)).size == (64, 48)


@pytest.mark.parametrize("reports_failure_first", [False, True])
async def test_media_that_fails_late_is_sent_once_as_a_link(
    start_channel, app, model, reports_failure_first
):
    site = await start_channel(TTS_SETTINGS, server=PUBLIC_URL_SETTING)
    app.failing_kinds, app.reports_failure_first, app.duplicates_updates = (
        {"image"},
        reports_failure_first,
        True,
    )
    model.enqueue_reply("Here it is.", image=create_image("3"))
    await app.send_text("Draw it")
    await app.wait_for_failure_reports()
    text, *rest = await wait_for_deliveries(site, app)
    rest.remove("voice")
    [link] = rest
    path = link.partition("https://bot.example")[2]
    assert (text, (await (await site.create_client()).get(path)).content) == (
        "Here it is.",
        create_image("3"),
    )


async def test_a_late_failure_is_explained_where_there_is_no_link(start_channel, app, model):
    site, app.failing_kinds = await start_channel(TTS_SETTINGS), {"image", "voice"}
    model.enqueue_reply("Here it is.", image=create_image("3"))
    await app.send_text("Draw it")
    await app.wait_for_failure_reports(2)
    explanations = {load_translations()["en"][phrase] for phrase in ("not_sent", "not_spoken")}
    assert set(await wait_for_deliveries(site, app)) == {"Here it is.", *explanations}
