"""A burst of messages gets one reply. Uses the real clock and the default five-second window."""

import asyncio

import pytest

from tests.support.files import create_image
from tests.support.process import ServerProcess
from tests.support.server import FakeClock, build_settings, wait_until
from tests.surfaces.channels.helpers import (
    PUBLIC_URL_SETTING,
    count_pending_inbox,
    create_echo_responder,
    create_voice_note,
    only_channel,
    wait_for_deliveries,
)
from vaiven.core.turns import MAX_WAITING_MESSAGES

pytestmark = pytest.mark.slow

ANSWER = "Re: How much? (1 pictures)"
parametrize_duplicates = pytest.mark.parametrize(
    "duplicates_updates", [False, True], ids=["once", "twice"]
)


async def send_burst(app, model):
    """Send four messages; return when the model starts its three-second reply to all of them."""
    model.respond = create_echo_responder(delay_seconds=3)
    audio, image = create_voice_note(), create_image("CHAIN")
    await app.send_voice(audio)
    await asyncio.sleep(1)
    await app.send_photo(image)
    await asyncio.sleep(1)
    await app.send_text("Can you fix it?")
    await asyncio.sleep(1)
    await app.send_text("How much?")
    await wait_until(lambda: model.requests and model.get_user_text().endswith("How much?"))


def assert_each_message_was_sent_once(model):
    for text in ("My chain slips.", "Can you fix it?", "How much?"):
        assert model.get_user_text().count(text) == 1
    assert [message["role"] for message in model.requests[-1]["messages"]] == ["system", "user"]


@parametrize_duplicates
async def test_a_voice_note_a_photo_and_two_texts_get_one_reply(
    start_channel, app, model, speech_service, duplicates_updates
):
    site, app.duplicates_updates = await start_channel(), duplicates_updates
    await app.wait_until_ready()
    await send_burst(app, model)
    assert await wait_for_deliveries(site, app) == [ANSWER]
    assert_each_message_was_sent_once(model)
    assert speech_service.transcription_count == 1
    assert model.cancelled_count > 0
    assert app.typing_indicators


@only_channel("telegram")
async def test_a_burst_gets_one_reply_through_the_telegram_webhook(start_channel, app, model):
    site = await start_channel(channel=app.build_toml(receive="webhook"), server=PUBLIC_URL_SETTING)
    app.duplicates_updates = await wait_until(lambda: bool(app.webhook))
    await send_burst(app, model)
    assert await wait_for_deliveries(site, app) == [ANSWER]
    assert_each_message_was_sent_once(model)


@pytest.mark.parametrize("crash_point", ["while the model writes", "with the reply stored"])
async def test_a_burst_gets_one_reply_across_a_crash(
    app, model, speech_service, tmp_path, crash_point
):
    agent = f'{app.build_toml()}input.asr = "ears"'
    (tmp_path / "vaiven.toml").write_text(
        build_settings(
            model,
            agent,
            capabilities='accepts = ["image"]',
            extra_toml=speech_service.build_toml("ears"),
        )
    )
    async with ServerProcess(tmp_path) as server:
        app.site_url, app.duplicates_updates = server.url, True
        await app.wait_until_ready()
        await send_burst(app, model)
        if crash_point == "with the reply stored":
            app.is_down = True
            await wait_until(lambda: app.failure_count)
        server.kill()
        assert app.sent_messages == []

        app.is_down = False
        await server.start()
        await app.wait_for_messages(1)
        assert_each_message_was_sent_once(model)
        # Replies are sent in order, so a duplicate reply to the burst would precede this one.
        model.respond = create_echo_responder()
        await app.send_text("Thanks")
        await app.wait_for_messages(2)
    assert app.texts == [ANSWER, "Re: Thanks"]
    assert "SECRET" not in server.log.read_text()


async def test_a_bare_photo_waits_for_its_question(start_channel, app, model):
    site, model.respond = await start_channel(), create_echo_responder(delay_seconds=1)
    await app.wait_until_ready()
    await app.send_photo(create_image("CHAIN"))
    await asyncio.sleep(3)
    await app.send_text("How much?")
    assert await wait_for_deliveries(site, app) == [ANSWER]


async def test_a_bare_photo_is_answered_when_no_question_comes(start_channel, app, model):
    site = await start_channel("input.merge_seconds = 0.5")
    model.enqueue_reply("A chain.")
    await app.send_photo(create_image("CHAIN"))
    assert await wait_for_deliveries(site, app) == ["A chain."]


async def test_text_and_voice_are_never_held(start_channel, app):
    await start_channel("input.merge_seconds = 300")
    await app.send_text("Hi")
    await app.wait_for_messages(1)
    await app.send_voice(create_voice_note())
    await app.wait_for_messages(2)
    assert app.texts == ["Re: Hi", "Re: My chain slips."]


async def test_a_text_at_the_length_limit_is_not_held(start_channel, app):
    await start_channel("input.merge_seconds = 300")
    await app.send_text("z" * 4091 + "\nWhy?")
    await app.wait_for_messages(1)
    assert app.texts == ["Re: Why?"]


async def test_an_album_is_larger_than_max_attachments(start_channel, app, model):
    site, model.respond = (
        await start_channel("input.max_attachments = 1"),
        create_echo_responder(delay_seconds=1),
    )
    await app.send_album([create_image(str(number)) for number in range(4)], "Which?")
    [reply] = await wait_for_deliveries(site, app)
    assert reply.endswith("(4 pictures)")
    assert "Which?" in model.get_user_text()


async def test_an_album_counts_as_one_message(start_channel, app, model):
    site = await start_channel(
        "input.merge_seconds = 3\ninput.merge_messages = 2", clock=FakeClock()
    )
    model.respond = create_echo_responder(delay_seconds=1)
    await app.send_album([create_image(str(number)) for number in range(10)], "Which?")
    await app.send_text("The cheapest")
    assert await wait_for_deliveries(site, app) == ["Re: The cheapest (10 pictures)"]


@only_channel("telegram")
@pytest.mark.parametrize(
    "text",
    [("z" * 60 + "\n") * 410, ("z" * 2500 + "\n") * 6 + "z" * 2000, "z" * 25_000],
    ids=["short lines", "long paragraphs", "one line"],
)
async def test_a_paste_counts_as_one_message(start_channel, app, model, text):
    site = await start_channel("input.merge_messages = 1", clock=FakeClock())
    model.respond = create_echo_responder(delay_seconds=1)
    await app.send_paste(f"{text}\nWhy?")
    assert len(app.messages) == 7
    await app.send_text("Thanks")
    assert await wait_for_deliveries(site, app) == ["Re: Why?", "Re: Thanks"]
    assert str(model.requests[-1]["messages"][1]).count("z") == text.count("z")


async def test_in_single_turn_mode_each_message_waits_for_its_own_reply(start_channel, app, model):
    site, model.respond = (
        await start_channel('input.send_mode = "single_turn"'),
        create_echo_responder(delay_seconds=0.3),
    )
    for text in ("one", "two", "three"):
        await app.send_text(text)
    assert await wait_for_deliveries(site, app) == ["Re: one", "Re: two", "Re: three"]


async def test_messages_past_the_waiting_limit_are_deferred(start_channel, app, model):
    site, app.burst_size = await start_channel('input.send_mode = "single_turn"'), 100
    model.enqueue_reply("Re: ", released := asyncio.Event(), "0")
    numbers = range(MAX_WAITING_MESSAGES + 3)
    for number in numbers:
        await app.send_text(f"{number}")
    await app.wait_until_acknowledged()
    await wait_until(lambda: count_pending_inbox(site) == 2)
    released.set()
    assert await wait_for_deliveries(site, app) == [f"Re: {number}" for number in numbers]


@only_channel("telegram")
async def test_what_waited_during_downtime_is_answered_together(start_channel, app, model):
    for text in ("one", "two", "three"):
        await app.send_text(text)
    assert await wait_for_deliveries(await start_channel(), app) == ["Re: three"]
    assert model.get_user_text() == "one\ntwo\nthree"


@only_channel("whatsapp")
async def test_a_batch_is_put_in_the_order_of_its_timestamps(start_channel, app, model):
    site = await start_channel()
    batch = [
        app.build_message("text", {"body": f"{timestamp}"}) | {"timestamp": f"{timestamp}"}
        for timestamp in (3, 1, 2)
    ]
    await app.deliver_update(messages=batch)
    assert await wait_for_deliveries(site, app) == ["Re: 3"]
    assert model.get_user_text() == "1\n2\n3"
