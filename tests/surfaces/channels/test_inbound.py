"""Inbound message types, allow lists and localized system messages."""

import pytest

from tests.support.files import create_image, create_pdf, create_video
from tests.support.server import FakeClock
from tests.support.whatsapp_server import get_user_id
from tests.surfaces.channels.helpers import create_voice_note, only_channel, wait_for_deliveries
from vaiven import ToolContext
from vaiven.surfaces.channels.localization import load_translations

SPANISH_TEXT = "Hola, ¿podéis arreglar mi bicicleta esta semana?"


@pytest.mark.real_model
async def test_a_document_and_a_video_are_read_with_their_captions(start_channel, app, model):
    site = await start_channel()
    await app.send_document(create_pdf(["Torque 40"]), "manual año.pdf", "What torque?")
    assert await wait_for_deliveries(site, app) == ["Re: What torque?"]
    assert "Torque 40" in model.get_user_text() and "manual año.pdf" in model.get_user_text()
    await app.send_video(create_video("WHEEL"), "Is it true?")
    await wait_for_deliveries(site, app)
    assert "video.mp4" in model.get_user_text() and "Is it true?" in model.get_user_text()
    assert "not been given" not in model.get_user_text()


async def test_quotes_forwards_and_locations_become_text(start_channel, app, model):
    site = await start_channel("input.merge_seconds = 0.1")
    model.enqueue_reply("It costs 40.")
    await app.send_text("How much?")
    await wait_for_deliveries(site, app)
    await app.send_quote(app.sent_messages[0], "With tax?")
    await wait_for_deliveries(site, app)
    assert model.get_user_text() == "[In reply to]\n> It costs 40.\nWith tax?"
    await app.send_forward("Give me\na discount")
    await wait_for_deliveries(site, app)
    assert model.get_user_text().startswith("[Forwarded from ")
    assert model.get_user_text().endswith("]\n> Give me\n> a discount")
    await app.send_location(40.4, -3.7)
    await wait_for_deliveries(site, app)
    assert model.get_user_text() == "[Location: 40.4, -3.7]"


async def test_reactions_edits_and_receipts_start_no_turn(start_channel, app, model):
    site = await start_channel()
    await app.react_and_edit()
    assert (await wait_for_deliveries(site, app), model.requests) == ([], [])


async def test_only_allowed_users_are_answered(start_channel, app, model):
    allow_list = {"telegram": "[1001]", "whatsapp": '["+34 600-111-222"]'}[app.kind]
    site = await start_channel(
        'page.privacy_notice = "We keep chats."', channel=app.build_toml(allow_list)
    )
    await app.send_text("Let me in", sender=app.other_user_address)
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["We keep chats.", "Re: Hi"]
    assert len(model.requests) == 1


async def test_a_public_bot_isolates_and_limits_each_user(start_channel, app, model):
    site = await start_channel("access.anonymous_per_day = 2", clock=(clock := FakeClock()))
    clock.now -= clock.now % 86400
    await app.send_text("PELICAN")
    await wait_for_deliveries(site, app)
    await app.send_text("Hi", sender=app.other_user_address)
    await wait_for_deliveries(site, app)
    assert "PELICAN" not in str(model.requests[-1])
    await app.send_text("More")
    assert (await wait_for_deliveries(site, app))[2:] == [
        "This agent has reached its limit for now."
    ]
    assert app.sent_messages[0].chat == app.sent_messages[2].chat != app.sent_messages[1].chat


def get_user(context: ToolContext):
    """Return the user's id."""
    return f"user {context.user}"


async def test_a_tool_receives_the_user_id(start_channel, app, model):
    tool = (
        '[tools.who]\ntype = "python"\nfunction = "tests.surfaces.channels.test_inbound:get_user"'
    )
    site = await start_channel('tools = ["who"]', extra_toml=tool)
    model.enqueue_reply(calls=(("who", {}),))
    await app.send_text("Who am I?")
    expected_id = app.user_address if app.kind == "telegram" else get_user_id(app.user_address)
    assert await wait_for_deliveries(site, app) == [f"Re: user {app.kind}:{expected_id}"]


async def test_the_privacy_notice_is_sent_once_and_new_clears_the_history(
    start_channel, app, model
):
    site, app.burst_size = await start_channel('page.privacy_notice = "We keep chats."'), 10
    for text in ("PELICAN", "Again"):
        await app.send_text(text)
        await wait_for_deliveries(site, app)
    assert "PELICAN" in str(model.requests[-1])
    await app.send_text("/new")
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == [
        *("We keep chats.", "Re: PELICAN", "Re: Again"),
        *("A new conversation has started.", "Re: Hi"),
    ]
    assert "PELICAN" not in str(model.requests[-1])


async def test_a_refusal_names_its_cause_and_the_caption_is_still_answered(
    start_channel, app, model
):
    site = await start_channel('input.attachment_types = ["document"]')
    await app.send_photo(create_image("CHAIN"), "Is it worn?")
    refusal, reply = await wait_for_deliveries(site, app)
    assert refusal.startswith("photo.jpg is image (png); this agent accepts document")
    assert reply == "Re: Is it worn?"
    assert 'not been given the file "photo.jpg"' in model.get_user_text()


@pytest.mark.parametrize("phrase", ["unsupported", "too_large", "voice_off", "unreadable"])
async def test_a_refusal_is_in_the_users_language(start_channel, app, model, phrase):
    site = await start_channel('input.voice = "off"', extra_toml="[limits]\ndocument_mb = 1")
    await app.send_text(SPANISH_TEXT)
    await wait_for_deliveries(site, app)
    match phrase:
        case "unsupported":
            await app.send_unsupported()
        case "too_large":
            await app.send_document(b"words " * 2**18, "long.txt")
        case "voice_off":
            await app.send_voice(create_voice_note())
        case "unreadable":
            await app.send_document(b"%PDF-1.7 and no more", "broken.pdf", "¿Y esto?")
    assert (await wait_for_deliveries(site, app))[-1] == load_translations()["es"][phrase]


@only_channel("telegram")
async def test_before_any_words_a_refusal_is_in_the_apps_language(start_channel, app):
    site = await start_channel('input.attachments = "off"')
    await app.send_photo(create_image("CHAIN"), language="pt-br")
    assert await wait_for_deliveries(site, app) == [load_translations()["pt"]["unsupported"]]


async def test_a_file_that_cannot_be_downloaded_is_explained(
    start_channel, app, model, monkeypatch
):
    site = await start_channel()
    monkeypatch.setattr(app, "store_file", lambda content: "404")
    await app.send_photo(create_image("CHAIN"))
    assert await wait_for_deliveries(site, app) == [
        "The file could not be downloaded. Please send it again."
    ]
    assert model.requests == []


def test_every_language_has_every_phrase():
    assert {frozenset(translations) for translations in load_translations().values()} == {
        frozenset(load_translations()["en"])
    }
