import pytest

from tests.support.speech_service import run_speech_service
from tests.support.telegram_server import FakeTelegramServer
from tests.support.whatsapp_server import FakeWhatsAppServer
from tests.surfaces.channels.helpers import create_echo_responder
from vaiven.engine.delivery import dispatcher

SERVERS = {"telegram": FakeTelegramServer, "whatsapp": FakeWhatsAppServer}


@pytest.fixture(params=SERVERS)
async def app(request, monkeypatch, model):
    """Each fake messaging API, with a model that echoes the user's message."""
    monkeypatch.setattr(dispatcher, "FIRST_RETRY_SECONDS", 0.05)
    model.respond = create_echo_responder()
    async with SERVERS[request.param]() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
    assert server.violations == []


@pytest.fixture
async def speech_service():
    async with run_speech_service("My chain slips.") as service:
        yield service


@pytest.fixture
def start_channel(start_server, app, speech_service):
    """A factory of servers whose agent accepts images and voice, and uses the `app` channel."""

    async def start(agent="", *, channel=None, extra_toml="", **toml_fragments):
        site = await start_server(
            f'{app.build_toml() if channel is None else channel}input.asr = "ears"\n{agent}',
            capabilities='accepts = ["image"]\ncontext_tokens = 100000',
            extra_toml=speech_service.build_toml("ears") + extra_toml,
            **toml_fragments,
        )
        app.site_url = site.url
        return site

    return start
