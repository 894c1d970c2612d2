"""Every outgoing client goes through the proxy that the environment names."""

import asyncio
from contextlib import suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.server import wait_until
from vaiven.core.errors import ServiceError
from vaiven.core.parts import Notice
from vaiven.core.settings.channels import WebhookSettings, WhatsAppSettings
from vaiven.core.settings.models import ModelSettings
from vaiven.http_client import get_proxy_url
from vaiven.speech.endpoint import AudioApiClient
from vaiven.surfaces.channels.whatsapp.client import WhatsAppClient
from vaiven.surfaces.gptbots import webhook

SERVICE_URL = "https://service.invalid"
TUNNEL_REQUEST = b"CONNECT service.invalid:443 HTTP/1.1\r\n"


@pytest.fixture
async def proxy_requests(monkeypatch):
    """The request lines received by a proxy that refuses every tunnel."""
    request_lines = []

    async def refuse_tunnel(reader, writer):
        request_lines.append(await reader.readline())
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse_tunnel, "127.0.0.1") as server:
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "direct.invalid")
        monkeypatch.setenv("TOKEN", "1:secret")
        yield request_lines


def create_speech_endpoint(base_url):
    settings = ModelSettings(provider="openai-compatible", name="m", base_url=base_url)
    return AudioApiClient(settings, Notice("speech_failed", "Speech failed."))


async def test_loopback_and_no_proxy_hosts_are_direct(proxy_requests):
    assert get_proxy_url(SERVICE_URL).startswith("http://127.0.0.1:")
    for host in ("127.0.0.1:8", "localhost", "[::1]", "api.direct.invalid"):
        assert get_proxy_url(f"https://{host}/v1") is None


async def test_speech_uses_the_proxy(proxy_requests):
    endpoint = create_speech_endpoint(SERVICE_URL)
    with pytest.raises(ServiceError):
        await endpoint.get("audio/voices")
    await endpoint.close()
    assert proxy_requests == [TUNNEL_REQUEST]


async def test_a_webhook_uses_the_proxy(proxy_requests):
    with pytest.raises(ServiceError):
        await webhook.post_webhook(WebhookSettings(url=SERVICE_URL, secret_env="TOKEN"), "id", {})
    assert proxy_requests == [TUNNEL_REQUEST]


async def test_whatsapp_uses_the_proxy(proxy_requests):
    secrets = dict.fromkeys(("token_env", "app_secret_env", "verify_token_env"), "TOKEN")
    settings = WhatsAppSettings(phone_number_id="1", allow=[], api_url=SERVICE_URL, **secrets)
    async with WhatsAppClient(settings) as client:
        with suppress(ServiceError):
            await client.show_typing("2", "message")
    assert proxy_requests == [TUNNEL_REQUEST]


@pytest.mark.parametrize(
    "settings",
    [
        f'channels.telegram = {{ token_env = "TOKEN", allow = [], api_url = "{SERVICE_URL}" }}',
        f'tools = ["s"]\n[tools.s]\ntype = "mcp"\nsend_identity = false\nurl = "{SERVICE_URL}"',
    ],
    ids=["telegram", "mcp"],
)
async def test_a_background_client_uses_the_proxy(proxy_requests, start_server, settings):
    await start_server(settings)
    assert (await wait_until(lambda: proxy_requests))[0] == TUNNEL_REQUEST


@pytest.mark.parametrize("suffix", ["", "/", "/audio/transcriptions"])
async def test_a_speech_url_keeps_its_query_after_the_path(suffix):
    async def echo_path(request):
        return web.Response(text=request.path_qs)

    app = web.Application()
    app.router.add_post("/{path:.*}", echo_path)
    async with TestServer(app) as server:
        base_url = f"http://127.0.0.1:{server.port}/openai/deployments/w{suffix}?api-version=1"
        endpoint = create_speech_endpoint(base_url)
        path = await endpoint.post("audio/transcriptions", dict)
        await endpoint.close()
    assert path == b"/openai/deployments/w/audio/transcriptions?api-version=1"
