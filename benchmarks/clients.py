"""A streaming client for each API. Each `run_*_turn` returns the seconds to the first text."""

import json
import time
from base64 import b64encode
from contextlib import asynccontextmanager

import aiohttp

_WORD = b'"word '


def create_session(server=None, agent="chat", url=None):
    return aiohttp.ClientSession(
        url or server.url,
        headers=server and server.build_headers(agent),
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=600),
        raise_for_status=True,
    )


async def post_json(client, path, **options):
    async with client.post(path, **options) as response:
        return await response.json()


async def _measure_first_text(response, start_time, end_marker):
    """Read `response` to `end_marker`. Return the seconds from `start_time` to the first text."""
    first_text_seconds, body = None, b""
    async for chunk in response.content.iter_any():
        body += chunk
        if first_text_seconds is None and _WORD in body:
            first_text_seconds = time.perf_counter() - start_time
        if end_marker in body[-len(chunk) - len(end_marker) :]:
            assert first_text_seconds is not None, body
            return first_text_seconds
    raise AssertionError(body[-500:])


async def run_openai_turn(
    client, text, agent="chat", path="/v1/chat/completions", file=None, **extra_fields
):
    start_time, content = time.perf_counter(), text
    if file:
        data_url = f"data:application/pdf;base64,{b64encode(file[1]).decode()}"
        attachment = {"type": "file", "file": {"filename": file[0], "file_data": data_url}}
        content = [{"type": "text", "text": text}, attachment]
    messages = [{"role": "user", "content": content}]
    body = {"model": agent, "stream": True, "messages": messages, **extra_fields}
    async with client.post(path, json=body) as response:
        first_text_seconds = await _measure_first_text(response, start_time, b"[DONE]")
        await response.read()
        return first_text_seconds


async def run_open_webui_turn(client, text, agent="chat", file=None):
    start_time, extra_fields = time.perf_counter(), {}
    if file:
        url = "/api/v1/files/?process_in_background=false"
        extra_fields["files"] = [
            {"type": "file", "id": await upload_file(client, "", *file, url=url)}
        ]
    upload_seconds = time.perf_counter() - start_time
    return upload_seconds + await run_openai_turn(
        client, text, agent, "/api/chat/completions", **extra_fields
    )


async def run_gptbots_turn(client, text, agent="chat", file=None):
    conversation = await post_json(client, "/v1/conversation", json={"user_id": "rider"})
    start_time, content = time.perf_counter(), text
    if file:
        attachment = {
            "base64_content": b64encode(file[1]).decode(),
            "name": file[0],
            "format": "pdf",
        }
        content = [{"type": "text", "text": text}, {"type": "document", "document": [attachment]}]
    messages = [{"role": "user", "content": content}]
    body = conversation | {"response_mode": "streaming", "messages": messages}
    async with client.post("/v2/conversation/message", json=body) as response:
        first_text_seconds = await _measure_first_text(response, start_time, b'"End"')
        await response.read()
        return first_text_seconds


async def create_conversation(client, agent="chat"):
    conversation = await post_json(client, f"/api/agents/{agent}/conversations", json={})
    return f"/api/conversations/{conversation['id']}"


@asynccontextmanager
async def open_event_stream(client, agent="chat"):
    """Create a conversation, and yield its path and its open event stream."""
    path = await create_conversation(client, agent)
    async with client.get(f"{path}/events", read_bufsize=2**22) as stream:
        yield path, stream


async def iter_events(stream):
    async for line in stream.content:
        if line.startswith(b"data: "):
            yield json.loads(line[6:])


async def upload_file(client, path, name, content, url=None):
    form = aiohttp.FormData()
    form.add_field("file", content, filename=name)
    return (await post_json(client, url or f"{path}/files", data=form))["id"]


async def run_native_turn(client, text, agent="chat", file=None):
    async with open_event_stream(client, agent) as (path, stream):
        start_time = time.perf_counter()
        files = [await upload_file(client, path, *file)] if file else []
        await post_json(client, f"{path}/messages", json={"text": text, "files": files})
        return await _measure_first_text(stream, start_time, b"reply.completed")
