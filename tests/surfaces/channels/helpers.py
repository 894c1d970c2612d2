"""Helpers shared by the Telegram and WhatsApp tests."""

import pytest
from sqlalchemy import func, select

from tests.support.files import read_speech_wav
from tests.support.internals import get_store
from tests.support.server import wait_until
from tests.support.vendor_servers.server import Reply
from vaiven.speech import codec
from vaiven.store.inbox import inbox
from vaiven.store.outbox import deliveries
from vaiven.store.tables import conversations

TTS_SETTINGS = 'output.tts = { service = "ears", voice = "ana" }\n'
PUBLIC_URL_SETTING = 'public_url = "https://bot.example"'


def only_channel(kind):
    return pytest.mark.parametrize("app", [kind], indirect=True)


def create_voice_note():
    return codec.encode_clips([codec.decode_clip(read_speech_wav())], "ogg")


def create_echo_responder(delay_seconds=0):
    """Return a responder that echoes the last line of the user message and its image count."""

    def build_reply(request):
        content = request["messages"][-1]["content"]
        parts = [{"text": content}] if isinstance(content, str) else content
        lines = "\n".join(part["text"] for part in parts if "text" in part).splitlines() or [""]
        image_count = sum("image_url" in part for part in parts)
        return Reply(
            ("Re: ", delay_seconds, lines[-1], f" ({image_count} pictures)" * bool(image_count))
        )

    return build_reply


async def wait_for_deliveries(site, app):
    """Wait until the inbox and outbox are empty, then return each sent message's text or kind."""
    await app.wait_until_acknowledged()
    await wait_until(lambda: not count_pending_inbox(site) and is_outbox_drained(site))
    return [message.text or message.kind for message in app.sent_messages]


def is_outbox_drained(site):
    """Whether no turn is open, and every message is delivered or has failed."""
    query = select(conversations.c.state).where(conversations.c.channel.is_not(None))
    states = get_store(site.engine).database.run(lambda connection: connection.scalars(query).all())
    return not (
        any(state.turns for state in states) or _count_rows(site, deliveries.c.error.is_(None))
    )


def count_pending_inbox(site):
    return _count_rows(site, inbox.c.chat.is_not(None))


def _count_rows(site, condition):
    query = select(func.count()).where(condition)
    return get_store(site.engine).database.run(lambda connection: connection.scalar(query))


def get_delivery_errors(site):
    query = select(deliveries.c.error).where(deliveries.c.error.is_not(None))
    return get_store(site.engine).database.run(lambda connection: connection.scalars(query).all())
