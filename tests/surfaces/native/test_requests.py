"""Invalid input gets a 4xx that names the cause, and the conversation stays usable."""

import asyncio

import pytest
from fastapi import FastAPI

from tests.support.internals import get_store
from tests.support.server import (
    ApiClient,
    build_settings,
    get_reply_texts,
    get_status_and_code,
    serve_asgi_app,
)
from vaiven import create_app
from vaiven.settings_file import parse_settings
from vaiven.store import keys
from vaiven.surfaces.http import streaming


@pytest.mark.parametrize(
    ("body", "status", "code", "expected_message"),
    [
        (b'{"text": "unclosed', 400, "malformed_json", "JSON"),
        (b'{"text": "\xff"}', 400, "malformed_json", "JSON"),
        (b"[" * 100_000, 422, "invalid_request", "array"),
        (b'{"text": 5}', 422, "invalid_request", "$.text"),
        (b'{"txt": "hi"}', 422, "invalid_request", "txt"),
        (b"{}", 422, "empty_message", "needs text"),
        (b'{"text": " \\n\\u0000"}', 422, "empty_message", "needs text"),
        (b'{"files": ["nope"]}', 404, "not_found", "no such file"),
        (b'{"files": ["a", "b"]}', 422, "too_many_files", "at most 1"),
        (b'{"text": "%b"}' % (b"a" * 100_001), 413, "text_too_long", "100,000"),
        (b" " * 2_000_000, 413, "body_too_large", "MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_message_is_refused(start_server, body, status, code, expected_message):
    chat = await (await start_server()).create_chat()
    response = await chat.api.post(f"{chat.path}/messages", content=body)

    assert get_status_and_code(response) == (status, code)
    assert expected_message in response.json()["error"]["message"]
    assert get_reply_texts(await chat.send_and_wait("Hi")) == ["Hello there."]
    assert len(await chat.messages()) == 2


async def test_nul_and_a_lone_surrogate_do_not_lose_the_message(start_server, model):
    chat = await (await start_server()).create_chat()
    body = rb'{"text": "a\u0000b \ud83d \ud83d\ude00"}'
    assert (await chat.api.post(f"{chat.path}/messages", content=body)).status_code == 202
    await chat.read_events_until()

    assert model.get_user_text() == "ab \ufffd 😀"


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("empty.txt", b"", "empty_file"),
        ("broken.pdf", b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog", "damaged_file"),
        ("program.exe", b"MZ\x90\x00" + bytes(range(256)) * 8, "unsupported_file"),
        ("large.txt", b"word " * 30_000, "file_too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_file_is_refused_and_not_kept(start_server, name, content, code):
    site = await start_server(extra_toml="[limits]\ndocument_mb = 0.1")
    chat = await site.create_chat()
    response = await chat.post_file(content, name)

    assert response.is_client_error
    assert response.json()["error"]["code"] == code
    assert name in response.json()["error"]["message"]
    assert [path for path in site.engine.data.glob("[fs]*/**/*") if path.is_file()] == []
    assert get_reply_texts(await chat.send_and_wait("Hi")) == ["Hello there."]


async def test_an_endless_upload_is_cut_off_as_it_streams(start_server):
    site = await start_server('input.attachment_types = ["image"]\ninput.voice = "off"')
    chat, received_count, sent_messages = await site.create_chat(), 0, []
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'

    async def receive():
        nonlocal received_count
        received_count += 1
        return {
            "type": "http.request",
            "body": head if received_count == 1 else bytes(2**20),
            "more_body": True,
        }

    async def send(message):
        sent_messages.append(message)

    headers = {
        "host": "localhost",
        "authorization": f"Bearer {chat.api.bearer}",
        "content-type": "multipart/form-data; boundary=x",
    }
    scope = {"type": "http", "method": "POST", "path": f"{chat.path}/files", "query_string": b""}
    await site.app(
        scope | {"headers": [(k.encode(), v.encode()) for k, v in headers.items()]}, receive, send
    )

    assert sent_messages[0]["status"] == 413
    assert received_count == 12


async def test_downloads_keep_their_name_support_ranges_and_cannot_run_as_a_page(start_server):
    chat = await (await start_server()).create_chat()
    page = b"<html><body><script>alert(1)</script>Hola</body></html>"
    await chat.send_and_wait(files=[await chat.upload(page, "../año 报告.html")])
    part = (await chat.messages())[0]["parts"][0]
    download = await chat.api.get(part["url"], headers={"range": "bytes=1-4"})

    assert (part["name"], download.status_code, download.content) == ("año 报告.html", 206, b"html")
    assert download.headers["content-disposition"].startswith(
        "attachment; filename*=utf-8''a%C3%B1o"
    )
    assert "sandbox" in download.headers["content-security-policy"]
    assert download.headers["x-content-type-options"] == "nosniff"


async def test_history_is_paged_without_gaps(start_server):
    chat = await (await start_server()).create_chat()
    for index in range(4):
        await chat.send_and_wait(str(index))
    pages, query = [], {"limit": 3}
    while query.get("before", True):
        page = (await chat.api.get(f"{chat.path}/messages", params=query)).json()
        pages.insert(0, page["messages"])
        query["before"] = page["before"]

    assert [len(page) for page in pages] == [2, 3, 3]
    assert [message for page in pages for message in page] == await chat.messages()


async def test_a_quiet_stream_sends_heartbeats_and_asks_proxies_not_to_buffer(
    start_server, monkeypatch
):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.01)
    chat, heartbeat_count = await (await start_server()).create_chat(), 0
    async with chat.api.stream("GET", f"{chat.path}/events") as stream:
        async for line in stream.aiter_lines():
            if (heartbeat_count := heartbeat_count + (line == ":")) == 3:
                break

    assert heartbeat_count == 3
    assert stream.headers["x-accel-buffering"] == "no"
    assert "no-transform" in stream.headers["cache-control"]


async def test_revoking_a_key_ends_its_open_stream(start_server, monkeypatch):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.01)
    site = await start_server()
    chat = await site.create_chat()
    async with asyncio.timeout(30), chat.api.stream("GET", f"{chat.path}/events") as stream:
        await get_store(site.engine).database.write(
            keys.revoke_key, keys.parse_key_id(chat.api.bearer), 0.0
        )
        assert b"data" not in await stream.aread()


async def test_the_app_works_mounted_under_a_prefix_in_fastapi(model, tmp_path):
    vaiven = create_app(parse_settings(build_settings(model, "access.anonymous = true")), tmp_path)
    outer_app = FastAPI()
    outer_app.mount("/help", vaiven)
    async with serve_asgi_app(outer_app) as url, ApiClient(f"{url}/help") as public_client:
        token = (await public_client.post("/api/agents/support/visitors")).json()["token"]
        async with ApiClient(f"{url}/help", token) as api:
            chat = await api.create_chat()
            events = await chat.send_and_wait("Hi", files=[await chat.upload(b"hola", "a.txt")])
            file_url = events[0]["message"]["parts"][0]["url"]

            assert get_reply_texts(events) == ["Hello there."]
            assert file_url.startswith(f"{url}/help/api/files/")
            assert (await api.get(file_url)).content == b"hola"
            assert (await api.get("/openapi.json")).json()["servers"] == [{"url": f"{url}/help"}]
    await vaiven.engine.close()
