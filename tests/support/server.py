"""An in-process Vaivén server, and a client for its native API."""

import asyncio
import json
import socket
import time
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import httpx
import uvicorn

from tests.support.internals import get_store
from vaiven.store import keys

TURN_END_EVENTS = ("reply.completed", "reply.stopped", "reply.failed")


def build_settings(model, agent="", *, capabilities="", server="", extra_toml=""):
    """Return TOML with the model `main` and the agent `support`. Strings are TOML fragments."""
    return f"""
[server]
drain_seconds = 0
{server}

{model.build_toml("main", capabilities)}

[agents.support]
model = "main"
{agent}

{extra_toml}
"""


class FakeClock:
    """A clock that changes only when a test sets `now`."""

    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now


async def wait_until(condition, timeout_seconds=60):
    async with asyncio.timeout(timeout_seconds):
        while not (result := condition()):
            await asyncio.sleep(0.005)
    return result


@asynccontextmanager
async def serve_asgi_app(app):
    """Serve an ASGI app on loopback, in this event loop."""
    listener = socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(
        app, interface="asgi3", log_config=None, proxy_headers=False, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext
    server_task = asyncio.create_task(server.serve([listener]))
    await wait_until(lambda: server.started or server_task.done())
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await server_task


class ApiClient(httpx.AsyncClient):
    def __init__(self, url, bearer=None, **options):
        headers = {"authorization": f"Bearer {bearer}"} if bearer else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, **options)
        self.bearer = bearer

    async def create_chat(self, agent="support", **fields):
        response = await self.post(f"/api/agents/{agent}/conversations", json=fields)
        return ChatClient(self, response.raise_for_status().json()["id"])


class ChatClient:
    def __init__(self, api, conversation_id):
        self.api, self.id = api, conversation_id
        self.path = f"/api/conversations/{conversation_id}"
        self.last_event_id = None
        self.event_ids = []

    async def post(self, text=None, **fields):
        return await self.api.post(f"{self.path}/messages", json={"text": text, **fields})

    async def send(self, text=None, **fields):
        response = await self.post(text, **fields)
        assert response.status_code == 202, response.text
        return response.json()

    async def post_file(self, file, name=None, **fields):
        file_field = (
            (name or file.name, file.read_bytes()) if isinstance(file, Path) else (name, file)
        )
        return await self.api.post(f"{self.path}/files", files={"file": file_field}, data=fields)

    async def upload(self, file, name=None, **fields):
        response = await self.post_file(file, name, **fields)
        assert response.status_code == 200, response.text
        return response.json()["id"]

    async def read_events_until(self, *types, turn=None):
        """Read events from `last_event_id` until one of `types`, by default the end of a turn."""
        headers = {"last-event-id": self.last_event_id} if self.last_event_id else {}
        events = []
        async with (
            asyncio.timeout(300),
            self.api.stream("GET", f"{self.path}/events", headers=headers) as stream,
        ):
            async for line in stream.raise_for_status().aiter_lines():
                if line.startswith("id: "):
                    self.last_event_id = line[4:]
                    self.event_ids.append(self.last_event_id)
                elif line.startswith("data: "):
                    events.append(event := json.loads(line[6:]))
                    if event["type"] in (types or TURN_END_EVENTS) and turn in (
                        None,
                        event["turn"],
                    ):
                        return events
        raise AssertionError(f"the stream ended after {events}")

    async def send_and_wait(self, text=None, **fields):
        """Send a message, and return the events up to the end of its turn."""
        return await self.read_events_until(turn=(await self.send(text, **fields))["turn"])

    async def messages(self, **query):
        response = await self.api.get(f"{self.path}/messages", params=query)
        return response.raise_for_status().json()["messages"]


def filter_events(event_type, events):
    return [event for event in events if event["type"] == event_type]


def get_reply_texts(events):
    """Return the text of each reply after applying `events` as the docs specify for clients."""
    replies = {}
    for event in events:
        if event["type"] == "text.delta":
            replies[event["reply"]] = replies.get(event["reply"], "") + event["text"]
        elif event["type"] == "reply.snapshot":
            replies[event["reply"]] = event["text"]
        elif event["type"] in ("reply.superseded", "reply.failed"):
            replies.pop(event["reply"], None)
    return list(replies.values())


def get_status_and_code(response):
    return response.status_code, response.json()["error"]["code"]


class InProcessServer:
    def __init__(self, app, url, stack):
        self.app, self.engine, self.url, self._stack = app, app.engine, url, stack

    async def create_client(self, bearer=None, **options):
        return await self._stack.enter_async_context(ApiClient(self.url, bearer, **options))

    async def create_key(self, agent="support"):
        return await get_store(self.engine).database.write(keys.create_key, agent, time.time())

    async def create_key_client(self, agent="support"):
        return await self.create_client(await self.create_key(agent))

    async def create_visitor_client(self, agent="support", **identity):
        """Return a client with a visitor token, issued through a new API key."""
        key_client = await self.create_key_client(agent)
        response = await key_client.post(f"/api/agents/{agent}/visitors", json=identity)
        return await self.create_client(response.raise_for_status().json()["token"])

    async def create_chat(self, agent="support", **fields):
        return await (await self.create_key_client(agent)).create_chat(agent, **fields)
