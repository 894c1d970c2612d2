"""Messages that refer to an earlier one: edits, and replies to a file."""

import asyncio

import pytest

from tests.support.files import create_image, create_pdf
from tests.support.server import FakeClock, wait_until
from tests.surfaces.channels.helpers import (
    PUBLIC_URL_SETTING,
    count_pending_inbox,
    create_voice_note,
    only_channel,
    wait_for_deliveries,
)
from vaiven import Refused
from vaiven.engine import preprocessing


async def start_unfinished_reply(app, model, text="A table for 2 people"):
    model.enqueue_reply("For 2", release := asyncio.Event())
    await app.send_text(text)
    await wait_until(lambda: model.requests)
    return release


async def wait_for_inbox(site, app):
    await app.wait_until_acknowledged()
    await wait_until(lambda: not count_pending_inbox(site))


@pytest.mark.parametrize("send_mode", ["interruptible", "single_turn"])
async def test_an_edit_in_an_open_turn_merges(start_channel, app, model, send_mode):
    site = await start_channel(f'input.send_mode = "{send_mode}"', clock=(clock := FakeClock()))
    app.duplicates_updates = True
    await start_unfinished_reply(app, model)
    clock.now += 60
    await app.edit_message(app.messages[0], "A table for 8 people")
    await wait_until(lambda: model.cancelled_count, 20)
    assert await wait_for_deliveries(site, app) == ["Re: A table for 8 people"]
    assert len(model.requests) == 2 and "for 2" not in str(model.requests[-1]).lower()


@only_channel("telegram")
async def test_an_edit_arrives_by_webhook(start_channel, app, model):
    site = await start_channel(channel=app.build_toml(receive="webhook"), server=PUBLIC_URL_SETTING)
    await wait_until(lambda: app.webhook)
    await start_unfinished_reply(app, model)
    await app.edit_message(app.messages[0], "For 8")
    await wait_until(lambda: model.cancelled_count, 20)
    assert await wait_for_deliveries(site, app) == ["Re: For 8"]


async def test_an_edited_caption_keeps_its_photo(start_channel, app, model):
    site = await start_channel("input.merge_seconds = 0.1")
    model.enqueue_reply("For 2", asyncio.Event())
    await app.send_photo(create_image("CHAIN"), "2 of these")
    await wait_until(lambda: model.requests)
    await app.edit_message(app.messages[0], "8 of these")
    await wait_until(lambda: model.cancelled_count, 20)
    assert await wait_for_deliveries(site, app) == ["Re: 8 of these (1 pictures)"]


@only_channel("telegram")
async def test_an_edit_may_replace_the_photo(start_channel, app, model):
    site = await start_channel(clock=FakeClock())
    model.enqueue_reply("A chain", asyncio.Event())
    await app.send_photo(create_image("CHAIN"), "Worn?")
    await wait_until(lambda: model.requests)
    document = app.create_file(create_pdf(["Torque 40"]), file_name="manual.pdf")
    await app.edit_message(app.messages[0], "Worn?", photo=[], document=document)
    await wait_until(lambda: model.cancelled_count, 20)
    assert await wait_for_deliveries(site, app) == ["Re: Worn? (1 pictures)"]
    assert "Torque 40" in model.get_user_text() and "This file replaces" in model.get_user_text()


async def test_an_edit_that_changes_nothing_or_comes_late_restarts_nothing(
    start_channel, app, model
):
    site = await start_channel()
    release = await start_unfinished_reply(app, model, "For 2")
    await app.edit_message(app.messages[0], "For 2")
    await wait_for_inbox(site, app)
    release.set()
    await wait_for_deliveries(site, app)
    await app.edit_message(app.messages[0], "/new")
    assert (await wait_for_deliveries(site, app), len(model.requests)) == (["For 2"], 1)


async def test_an_edit_waits_for_an_agent_that_cannot_be_rerun(start_server, app, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import asyncio, pathlib\n"
        "async def answer(turn):\n"
        f"    directory = pathlib.Path({str(tmp_path)!r})\n"
        "    (directory / 'started').touch()\n"
        "    while not (directory / 'released').exists():\n"
        "        await asyncio.sleep(0.01)\n"
        "    return turn.text\n"
    )
    site = await start_server(
        settings=f'[agents.support]\nfunction = "slow.py:answer"\n{app.build_toml()}'
    )
    app.site_url = site.url
    await app.send_text("For 2")
    await wait_until((tmp_path / "started").exists)
    await app.edit_message(app.messages[0], "For 8")
    await wait_for_inbox(site, app)
    (tmp_path / "released").touch()
    assert await wait_for_deliveries(site, app) == [
        "For 2",
        "[Correction of an earlier message]\nFor 8",
    ]


@only_channel("whatsapp")
async def test_the_model_is_told_of_an_edit_whose_text_is_missing(start_channel, app, model):
    site = await start_channel(clock=FakeClock())
    await start_unfinished_reply(app, model)
    await app.send_message("unsupported", {"type": "edit"}, errors=[{"code": 131051}])
    await wait_until(lambda: model.cancelled_count, 20)
    assert len(await wait_for_deliveries(site, app)) == 1
    assert "for 2 people\n[The user edited a message" in model.get_user_text()


async def test_a_reply_to_a_photo_carries_the_photo(start_channel, app, model):
    site = await start_channel("input.merge_seconds = 0.1")
    for label in ("CHAIN", "WHEEL"):
        await app.send_photo(create_image(label))
        await wait_for_deliveries(site, app)
    first_image = next(p for p in model.requests[0]["messages"][-1]["content"] if "image_url" in p)
    await app.send_reply(app.messages[0], "How much?")
    assert (await wait_for_deliveries(site, app))[-1] == "Re: How much? (1 pictures)"
    assert first_image in model.requests[-1]["messages"][-1]["content"]
    assert "[In reply to]\n> photo.jpg\n" in model.get_user_text()


async def test_a_reply_to_the_agents_image_carries_the_image(start_channel, app, model):
    site = await start_channel()
    model.enqueue_reply("Here.", image=create_image("3"))
    await app.send_text("Draw it")
    await wait_for_deliveries(site, app)
    await app.send_quote(app.sent_messages[1], "In red?")
    assert (await wait_for_deliveries(site, app))[-1] == "Re: In red? (1 pictures)"


@only_channel("telegram")
async def test_a_photo_in_reply_to_a_photo_carries_both(start_channel, app, model):
    site = await start_channel("input.max_attachments = 1\ninput.merge_messages = 1")
    original = app.build_message(photo=[app.create_file(create_image("CHAIN"), width=480)])
    await app.send_photo(create_image("WHEEL"), "Same?", reply_to_message=original)
    assert await wait_for_deliveries(site, app) == ["Re: Same? (2 pictures)"]


async def test_a_reply_to_a_file_that_the_agent_does_not_accept_says_so(start_channel, app, model):
    site = await start_channel('input.attachments = "off"')
    model.enqueue_reply("Here.", image=create_image("3"))
    await app.send_text("Draw it")
    await wait_for_deliveries(site, app)
    await app.send_quote(app.sent_messages[1], "In red?")
    assert (await wait_for_deliveries(site, app))[2:] == ["Re: In red?"]
    assert "not been given the file" in model.get_user_text()


@only_channel("telegram")
async def test_an_edit_survives_the_transcription_of_its_message(start_channel, model, monkeypatch):
    site = await start_channel()
    started, release, read_part = asyncio.Event(), asyncio.Event(), preprocessing._preprocess_part

    async def read_part_slowly(*arguments):
        started.set()
        await release.wait()
        return await read_part(*arguments)

    monkeypatch.setattr(preprocessing, "_preprocess_part", read_part_slowly)
    conversation = await site.engine.create_conversation("support")
    recording = await conversation.upload(create_voice_note(), "voice.ogg", "voice")
    accepted = await conversation.send("For 2", voice=recording)
    await started.wait()
    edited = await conversation.edit(accepted.id, "For 8")
    release.set()
    assert (await conversation.reply(edited)).text == "Re: For 8"
    assert model.get_user_text() == "My chain slips.\nFor 8"
    with pytest.raises(Refused, match="has been answered"):
        await conversation.edit(accepted.id, "For 9")
