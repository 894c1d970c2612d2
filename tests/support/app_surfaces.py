"""Surface drivers for Telegram and WhatsApp. See `surfaces.py`."""

import os
from unittest import mock

from tests.support.surfaces import QUESTIONS, register_surface
from tests.support.telegram_server import FakeTelegramServer
from tests.support.whatsapp_server import FakeWhatsAppServer
from tests.surfaces.channels.helpers import wait_for_deliveries
from vaiven.surfaces.channels.registry import TELEGRAM, WHATSAPP


async def exercise_channel(harness, app):
    with mock.patch.dict(os.environ, app.environment):
        site = await harness.start_server(app.build_toml())
        app.site_url = site.url
        for question in QUESTIONS:
            await app.send_text(question)
            await wait_for_deliveries(site, app)
        await site.engine.close()
    assert [message.kind for message in app.sent_messages] == ["text", "voice", "text"]
    harness.record_output(
        *app.request_bodies, app.typing_indicators, *(message.file for message in app.sent_messages)
    )


@register_surface(covers=[TELEGRAM.routes], shows_status=False)
async def exercise_telegram(harness):
    async with FakeTelegramServer() as app:
        await exercise_channel(harness, app)


@register_surface(covers=[WHATSAPP.routes], shows_status=False)
async def exercise_whatsapp(harness):
    async with FakeWhatsAppServer() as app:
        await exercise_channel(harness, app)
