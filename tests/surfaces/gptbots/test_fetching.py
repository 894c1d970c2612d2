"""Files by URL. Connections go to this test's own loopback servers only."""

import asyncio
import gzip
import io
from ipaddress import ip_network

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.surfaces.gptbots.client import GptBotsClient
from vaiven.core.errors import Refused
from vaiven.surfaces import url_download
from vaiven.surfaces.url_download import download_url, is_ip_allowed

ALLOWED_NETWORKS = [ip_network("127.0.0.1/32")]
PRIVATE_ADDRESSES = """0.0.0.0 10.1.2.3 100.64.0.1 127.8.8.8 169.254.169.254 172.16.0.1 192.168.1.1
224.0.0.1 255.255.255.255 168.63.129.16 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::7f00:1
::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::"""


def test_addresses_are_classified_without_connecting():
    assert [host for host in PRIVATE_ADDRESSES.split() if is_ip_allowed(host, [])] == []
    assert all(is_ip_allowed(host, []) for host in ("8.8.8.8", "2606:4700::1", "64:ff9b::808:808"))
    assert is_ip_allowed("::ffff:10.0.0.1", [ip_network("10.0.0.0/8")])
    assert not is_ip_allowed("192.168.1.1", [ip_network("10.0.0.0/8")])


def create_file_server(ip_address="127.0.0.1"):
    async def handle_request(request):
        server.hits += 1
        match request.match_info["name"]:
            case "moved":
                raise web.HTTPFound(request.query.get("to", "/moved"))
            case "packed":
                return web.Response(
                    body=gzip.compress(bytes(10**7)), headers={"content-encoding": "gzip"}
                )
            case "slow":
                await asyncio.Event().wait()
            case "missing":
                raise web.HTTPNotFound
        return web.Response(body=b"Hola" * int(request.query.get("times", 1)))

    (app := web.Application()).router.add_get("/{name}", handle_request)
    server = TestServer(app, host=ip_address)
    server.hits = 0
    return server


async def get_fetch_error(url, allowed_networks=ALLOWED_NETWORKS):
    with pytest.raises(Refused) as raised:
        await download_url(str(url), buffer := io.BytesIO(), 10**5, allowed_networks)
    assert buffer.tell() < 10**6
    return f"{raised.value.code}: {raised.value}"


async def test_a_private_address_is_refused_by_number_by_name_and_after_a_redirect(start_server):
    async with create_file_server() as first, create_file_server("127.0.0.2") as second:
        assert "address_not_allowed" in await get_fetch_error(
            f"http://localhost:{first.port}/a", []
        )
        client = await GptBotsClient.create(await start_server())
        response = await client.send(
            [{"type": "document", "document": {"url": str(first.make_url("/a"))}}]
        )
        assert (response["reason"], first.hits) == ("address_not_allowed", 0)
        redirect_url = first.make_url("/moved").with_query(to=str(second.make_url("/a")))
        assert "address_not_allowed" in await get_fetch_error(redirect_url)
        assert (first.hits, second.hits) == (1, 0)


async def test_an_allowed_address_is_fetched_within_limits(monkeypatch):
    async with create_file_server() as server:
        redirect_url = server.make_url("/moved").with_query(to="/a%C3%B1o.txt")
        assert (
            await download_url(str(redirect_url), buffer := io.BytesIO(), 10, ALLOWED_NETWORKS)
            == "año.txt"
        )
        assert buffer.getvalue() == b"Hola"
        assert "file_too_large" in await get_fetch_error(server.make_url("/a?times=30000"))
        assert "file_too_large" in await get_fetch_error(server.make_url("/packed"))
        assert "status 404" in await get_fetch_error(server.make_url("/missing"))
        assert "redirected more than" in await get_fetch_error(server.make_url("/moved"))
        assert "must start with" in await get_fetch_error("note.txt")
        monkeypatch.setattr(url_download, "DOWNLOAD_TIMEOUT_SECONDS", 0.1)
        assert "took longer" in await get_fetch_error(server.make_url("/slow"))
