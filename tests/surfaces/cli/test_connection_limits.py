"""`vaiven serve` limits header size, and closes connections whose client has stalled."""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from tests.support.process import ServerProcess
from tests.support.server import ApiClient, wait_until

pytestmark = pytest.mark.slow

STALL_TIMEOUT_SECONDS = 2
CLOSE_TIMEOUT_SECONDS = 25
LAUNCHER = f"""
from vaiven.surfaces.cli import main
from vaiven.surfaces.http import protocol
protocol.STALL_TIMEOUT_SECONDS = {STALL_TIMEOUT_SECONDS}
main()
"""
AGENT = """
import asyncio
async def answer(turn):
    if turn.text == "slow":
        await asyncio.sleep(4)
    yield "word " * 1_500_000 if turn.text == "long" else "Done."
"""
HEALTH = b"GET /health HTTP/1.1\r\nhost: localhost\r\n"
CHUNKED = b"transfer-encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    (directory / "bot.py").write_text(AGENT)
    (directory / "vaiven.toml").write_text('[agents.support]\nfunction = "bot.py:answer"')
    async with (
        ServerProcess(directory, command=[sys.executable, "-c", LAUNCHER]) as server_process,
        ApiClient(server_process.url, await server_process.create_key()) as server_process.api,
    ):
        yield server_process
    assert "Traceback" not in server_process.log.read_text()


@asynccontextmanager
async def open_connection(server):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", server.port))
    reader, writer = await asyncio.open_connection(sock=client, limit=4096)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def read_until_closed(reader):
    data = b""
    async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
        with suppress(ConnectionError):
            while chunk := await reader.read(2**16):
                data += chunk
    return data


def build_head(server, request_line, *headers):
    lines = (request_line, "host: localhost", f"authorization: Bearer {server.api.bearer}")
    return "".join(f"{line}\r\n" for line in (*lines, *headers)).encode()


async def build_upload_head(server, size):
    request_line = f"POST {(await server.api.create_chat()).path}/files HTTP/1.1"
    headers = ("content-type: multipart/form-data; boundary=b", f"content-length: {size}")
    return build_head(server, request_line, *headers, "connection: close") + b"\r\n"


UPLOAD_START = b'--b\r\ncontent-disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
UPLOAD_END = b"\r\n--b--\r\n"


@pytest.mark.parametrize(
    "head",
    [HEALTH + b"x: " + b"a" * 65536, HEALTH + b"x: y\r\n" * 11000, b"GET /" + b"a" * 65536],
    ids=["one header", "many headers", "request line"],
)
async def test_oversized_headers_get_431(server, head):
    async with open_connection(server) as (reader, writer):
        writer.write(head[:65536])
        response = await read_until_closed(reader)
    assert response.startswith(b"HTTP/1.1 431") and b"headers_too_large" in response


async def test_oversized_trailers_close_the_connection(server):
    async with open_connection(server) as (reader, writer):
        head = build_head(server, "POST /api/agents/support/conversations HTTP/1.1")
        writer.write(head + CHUNKED + b"2\r\n{}\r\n0\r\nx: " + b"a" * 200_000 + b"\r\n\r\n")
        assert b"200 OK" not in await read_until_closed(reader)


async def test_the_header_limit_applies_to_each_request(server):
    for _ in range(3):
        assert (await server.api.get("/health", headers={"cookie": "a" * 60_000})).is_success


async def test_stalled_requests_are_closed(server):
    upload = await build_upload_head(server, 10**6) + UPLOAD_START

    async def get_statuses(start, repeated_bytes):
        async with open_connection(server) as (reader, writer):
            writer.write(start)
            response = asyncio.create_task(read_until_closed(reader))
            while not (await asyncio.wait([response], timeout=0.2))[0]:
                writer.write(repeated_bytes)
        return [int(part[:3]) for part in response.result().split(b"HTTP/1.1 ")[1:]]

    refused_upload = b"POST /absent HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99999\r\n\r\n"
    assert await asyncio.gather(
        get_statuses(b"", b""),
        get_statuses(HEALTH + b"x: ", b""),
        get_statuses(HEALTH + b"\r\n" + HEALTH + b"x: ", b"a"),
        get_statuses(upload + b"a" * 500_000, b""),
        get_statuses(upload, b"a"),
        get_statuses(refused_upload, b"a"),
    ) == [[], [408], [200, 408], [408], [408], [404]]


async def test_slow_uploads_and_slow_replies_are_not_closed(server):
    async def upload_slowly():
        chunks = [UPLOAD_START, *[b"word " * 400] * 20, UPLOAD_END]
        async with open_connection(server) as (reader, writer):
            writer.write(await build_upload_head(server, sum(map(len, chunks))))
            for chunk in chunks:
                writer.write(chunk)
                await asyncio.sleep(0.2)
            return await read_until_closed(reader)

    request = {"model": "support", "messages": [{"role": "user", "content": "slow"}]}
    upload, reply = await asyncio.gather(
        upload_slowly(), server.api.post("/v1/chat/completions", json=request)
    )
    assert upload.startswith(b"HTTP/1.1 200")
    assert reply.json()["choices"][0]["message"]["content"] == "Done."


async def test_an_unread_stream_is_closed(server):
    chat, process = await server.api.create_chat(), psutil.Process(server.process.pid)
    async with open_connection(server) as (reader, writer):
        writer.write(build_head(server, f"GET {chat.path}/events HTTP/1.1") + b"\r\n")
        assert b"200 OK" in await reader.readline()
        client_address = writer.get_extra_info("sockname")

        def is_connected():
            return any(
                connection.raddr == client_address for connection in process.net_connections()
            )

        assert is_connected()
        await chat.send("long")
        await wait_until(lambda: not is_connected(), CLOSE_TIMEOUT_SECONDS)
