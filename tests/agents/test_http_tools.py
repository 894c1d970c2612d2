import base64
import gzip
import json
from urllib.parse import unquote

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.agents.helpers import call_tool, get_tool_results, send_and_wait
from tests.support.files import create_image, create_pdf
from vaiven.core.settings.tools import ToolSettings

SECRET = "tok-0123456789"
PART_PARAMETERS = (
    'parameters = { type = "object", properties = { part = { type = "string" }, n = {} } }'
)


@pytest.fixture
async def start_shop(start_conversation, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)

    async def handle_request(request):
        start.requests.append((request, await request.read()))
        return start.build_response(request)

    async def start(path="/stock", extra_toml=PART_PARAMETERS, agent=""):
        tool = f'type = "http"\nurl = "{start.url}{path}"\napi_key_env = "SHOP_KEY"\n{extra_toml}'
        return await start_conversation(agent, f"[tools.stock]\n{tool}")

    app = web.Application()
    app.router.add_route("*", "/{any:.*}", handle_request)
    async with TestServer(app) as server:
        start.url, start.server, start.requests = f"http://127.0.0.1:{server.port}", server, []
        start.build_response = lambda request: web.json_response({"units": 3})
        yield start


async def test_arguments_are_the_body_and_identity_is_in_headers(start_shop, model):
    chat = await start_shop()
    for _ in range(2):
        assert await call_tool(chat, model, "stock", {"part": "chain"}) == '{"units": 3}'
    (first, body), (second, _) = start_shop.requests
    assert (first.method, json.loads(body)) == ("POST", {"part": "chain"})
    assert first.headers["Authorization"] == f"Bearer {SECRET}"
    assert unquote(first.headers["Vaiven-User"]) == "íñigo"
    assert first.headers["Vaiven-Conversation"] == chat.id
    assert json.loads(first.headers["Vaiven-Variables"]) == chat.record.variables
    assert first.headers["Idempotency-Key"] != second.headers["Idempotency-Key"]
    assert "invalid arguments" in await call_tool(chat, model, "stock", {"admin": True})
    assert len(start_shop.requests) == 2


async def test_arguments_stay_data_in_a_url(start_shop, model):
    chat = await start_shop(
        "/parts/{part}/stock?shop=1", f'method = "GET"\nsend_identity = false\n{PART_PARAMETERS}'
    )
    await call_tool(chat, model, "stock", {"part": "a/b?c=d#é {n}%", "n": ["1&shop=2", True]})
    request, body = start_shop.requests.pop()
    assert request.raw_path == (
        "/parts/a%2Fb%3Fc%3Dd%23%C3%A9%20%7Bn%7D%25/stock?shop=1&n=1%26shop%3D2&n=true"
    )
    assert body == b""
    assert "Vaiven-User" not in request.headers
    for part in ("..", ".", "", "../admin", "%2e%2e", "a\\..\\b", "..;x"):
        assert "cannot be part of an address" in await call_tool(
            chat, model, "stock", {"part": part}
        )
    assert "required" in await call_tool(chat, model, "stock")
    assert start_shop.requests == []


async def test_a_redirect_is_not_followed(start_shop, model):
    start_shop.build_response = lambda request: web.Response(
        status=307, headers={"Location": "/elsewhere"}
    )
    assert "status 307" in await call_tool(await start_shop(), model, "stock")
    assert len(start_shop.requests) == 1


async def test_errors_carry_no_secret_or_address(start_shop, model):
    chat = await start_shop("/stock?api_key=abcdefgh1234")
    start_shop.build_response = lambda r: web.Response(
        status=401, text=f"{r.headers['Authorization']} {r.query}"
    )
    error_result = await call_tool(chat, model, "stock")
    assert "status 401" in error_result
    assert error_result.count("[secret]") == 2
    await start_shop.server.close()
    assert "cannot be reached" in await call_tool(chat, model, "stock")
    assert not any(
        secret in str(get_tool_results(model)) for secret in (SECRET, "abcdefgh", "127.0.0.1")
    )


async def test_a_response_is_bounded_after_decompression(start_shop, model):
    limits = "\n".join(f"{kind}_mb = 1" for kind in ("image", "audio", "video", "document", "file"))
    compressed = gzip.compress(b"a" * 20_000_000)
    start_shop.build_response = lambda request: web.Response(
        body=compressed, headers={"Content-Encoding": "gzip"}
    )
    assert "larger than 1 MB" in await call_tool(
        await start_shop(extra_toml=f"[limits]\n{limits}"), model, "stock"
    )


async def test_files_go_in_and_come_out(start_shop, model):
    chat = await start_shop(extra_toml=f'{PART_PARAMETERS}\nattachments = ["part"]')
    attachment, png = await chat.upload(b"\x00\x01\xfe", "a.stl"), create_image("7")
    parts = ["Here", {"name": "a.png", "data": base64.b64encode(png).decode()}]
    start_shop.build_response = lambda request: web.json_response(
        {"for_model": {"ok": 1}, "for_person": parts}
    )
    model.enqueue_reply(calls=(("stock", {"part": attachment.id}),))
    _, text, image = (await send_and_wait(chat, files=[attachment])).parts
    assert (text.text, image.type, get_tool_results(model)) == ("Here", "image", ['{"ok":1}'])
    assert (
        base64.b64decode(json.loads(start_shop.requests[0][1])["part"]["data"]) == b"\x00\x01\xfe"
    )

    start_shop.build_response = lambda request: web.Response(
        body=create_pdf(["x"]), content_type="application/pdf"
    )
    model.enqueue_reply(calls=(("stock", {}),))
    assert [part.name for part in (await send_and_wait(chat)).files] == ["file.pdf"]


@pytest.mark.parametrize(
    ("charset", "encoding"),
    [("utf8mb4", "utf-8"), ("binary", "utf-8-sig"), ('"ISO-8859-1"', "latin-1"), ("", "utf-8")],
)
async def test_any_declared_charset_gives_the_result(start_shop, model, charset, encoding):
    headers = {"Content-Type": f"application/json; charset={charset}"}
    start_shop.build_response = lambda request: web.Response(
        body='"añadido"'.encode(encoding), headers=headers
    )
    assert await call_tool(await start_shop(), model, "stock") == '"añadido"'


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("", False), ('method = "GET"', True), ('method = "GET"\nread_only = false', False)],
)
async def test_get_is_read_only_by_default(start_shop, settings, expected):
    assert (await start_shop(extra_toml=settings)).agent.toolset.static_tools[
        "stock"
    ].read_only is expected


@pytest.mark.parametrize("tool_type", ["http", "mcp"])
def test_a_public_host_requires_send_identity(tool_type):
    for host in ("api.example.com", "8.8.8.8", "[2606:4700::1]", "134744072", "local.example."):
        with pytest.raises(ValueError, match=r"is required, because .* is a public host"):
            ToolSettings(type=tool_type, url=f"https://{host}/x")
        for value in (True, False):
            settings = ToolSettings(type=tool_type, url=f"https://{host}/x", send_identity=value)
            assert settings.identity_enabled is value
    for host in ("localhost:9", "10.0.0.4", "[::1]", "orders", "Orders.shop.svc.cluster.LOCAL."):
        assert ToolSettings(type=tool_type, url=f"http://{host}/x").identity_enabled
