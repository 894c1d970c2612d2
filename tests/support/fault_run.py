"""A seeded fault run on three servers, and its checker. `benchmarks/faults.py` has the method."""

import asyncio
import json
import random
import re
import signal
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from aiohttp import web

from tests.support.cluster import S3_KEYS, format_storage_toml
from tests.support.process import COMMAND, ServerProcess, find_free_port
from tests.support.vendor_servers import chat_completions
from tests.support.vendor_servers.server import Reply

FAULTS = ("stall", "kill", "redis", "postgres")
STALL_SECONDS = 9
TAKEOVER_LABEL = "Longest from a fault to their reply, seconds"
VIOLATIONS_LABEL = "Violations found"
UNFENCED_SCRIPT = (
    "from vaiven.core import turns; turns.require_running = lambda *_: None\n"
    "from vaiven.surfaces.cli import main; main()"
)
SETTINGS = """
[models.main]
provider = "openai-compatible"
name = "m"
base_url = "{url}/v1"
context_tokens = 1000000

[tools.charge]
type = "http"
url = "{url}/charge"
description = "Charge an order."
parameters = {{ type = "object", properties = {{ order = {{ type = "string" }} }} }}

[agents.support]
model = "main"
tools = ["charge"]
"""


class FakeBackend:
    """The `charge` tool, and a model that echoes message ids and calls it for each order."""

    def __init__(self, rng):
        self.charge_counts = Counter()
        self._rng = rng

    async def serve(self, stack):
        app, port = web.Application(), find_free_port()
        app.add_routes(
            [
                web.post("/v1/chat/completions", self._handle_completion),
                web.post("/charge", self._handle_charge),
            ]
        )
        await (
            runner := web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        ).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port).start()
        return f"http://127.0.0.1:{port}"

    async def _handle_charge(self, request):
        self.charge_counts[(await request.json())["order"]] += 1
        await asyncio.sleep(self._rng.uniform(0, 0.4))
        return web.json_response({"charged": True})

    async def _handle_completion(self, request):
        messages = (await request.json())["messages"]
        message_ids = re.findall(
            r"[mo]\d+-\d+", str([m for m in messages if m["role"] == "user"][-1])
        )
        previous_calls = json.dumps([message.get("tool_calls") for message in messages])
        orders = [
            message_id
            for message_id in message_ids
            if message_id[0] == "o" and f'{message_id}\\"' not in previous_calls
        ]
        calls = tuple(("charge", {"order": order}) for order in orders)
        reply = (
            Reply((), calls)
            if calls
            else Reply(tuple(f"{message_id} " for message_id in message_ids))
        )
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):  # A merge closes the connection.
            await response.prepare(request)
            for frame in chat_completions.build_events(reply, {}):
                await asyncio.sleep(self._rng.uniform(0, 0.08))
                await response.write(frame)
        return response


class FaultRun:
    def __init__(self, rng, cluster, nodes, client, message_count):
        self.rng, self.cluster, self.nodes, self.client = rng, cluster, nodes, client
        self.remaining_count = message_count
        self.acknowledged = {}
        self.faults = []

    async def request_with_retries(self, method, path, **options):
        """Send the request to random nodes until one succeeds, as behind a load balancer."""
        async with asyncio.timeout(120):
            while True:
                url = self.rng.choice(self.nodes).url + path
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with self.client.request(method, url, **options) as response:
                        if response.ok:
                            return await response.json()
                        assert response.status in (429, 503), await response.text()
                await asyncio.sleep(0.1)

    async def simulate_user(self, user_index, seed):
        rng = random.Random(seed)
        conversation_id = (
            await self.request_with_retries("POST", "/api/agents/support/conversations")
        )["id"]
        sent_ids = self.acknowledged[conversation_id] = []
        while self.remaining_count > 0:
            for _ in range(rng.randint(1, 7)):
                if self.remaining_count > 0:
                    self.remaining_count -= 1
                    message_id = f"{rng.choices('mo', [6, 1])[0]}{user_index}-{len(sent_ids)}"
                    await self.request_with_retries(
                        "POST",
                        f"/api/conversations/{conversation_id}/messages",
                        json={"id": message_id, "text": message_id},
                    )
                    sent_ids.append(message_id)
                    await asyncio.sleep(rng.uniform(0, 0.3))
            await asyncio.sleep(rng.uniform(0, 2))

    async def inject_faults(self, seed):
        rng = random.Random(seed)
        for fault in cycle(FAULTS):
            await asyncio.sleep(rng.uniform(3, 5))
            if self.remaining_count <= 0 and len(self.faults) >= len(FAULTS):
                return
            node, start_time = rng.choice(self.nodes), time.time()
            if fault == "kill":
                node.kill()
                await node.start()
            elif fault == "stall":
                node.process.send_signal(signal.SIGSTOP)
                await asyncio.sleep(STALL_SECONDS)
                node.process.send_signal(signal.SIGCONT)
            else:
                await asyncio.to_thread(getattr(self.cluster, fault).restart)
            self.faults.append((fault, start_time))

    async def fetch_history(self, conversation_id):
        """Return the messages and events once the last turn has a reply, or after 30 s."""
        for _ in range(60):
            messages, query = [], {"limit": 500}
            while query.get("before", True):
                page = await self.request_with_retries(
                    "GET", f"/api/conversations/{conversation_id}/messages", params=query
                )
                messages[:0], query["before"] = page["messages"], page["before"]
            if not messages or messages[-1]["role"] == "assistant":
                break
            await asyncio.sleep(0.5)
        return messages, await self.fetch_events(conversation_id, page["last_event_id"])

    async def fetch_events(self, conversation_id, last_id):
        events, url = [], f"{self.nodes[0].url}/api/conversations/{conversation_id}/events"
        if last_id == "0":
            return events
        async with self.client.get(url, timeout=aiohttp.ClientTimeout(total=60)) as stream:
            async for line in stream.content:
                if line.startswith(b"id: "):
                    is_last = line[4:].decode().strip().partition(".")[0] == last_id
                elif line.startswith(b"data: "):
                    events.append(json.loads(line[6:]))
                    if is_last:
                        return events
        return events


def get_words(message):
    return " ".join(part["text"] for part in message["parts"]).split()


def find_violations(sent_ids, messages, events):
    """Yield a description of each invariant that one conversation violates."""
    if [message["id"] for message in messages if message["role"] == "user"] != sent_ids:
        yield "an acknowledged message was lost, doubled or reordered"
    end_event_counts = Counter(
        e["turn"] for e in events if e["type"] in ("reply.completed", "reply.failed")
    )
    for turn in {message["turn"] for message in messages}:
        user_message_ids = [m["id"] for m in messages if m["turn"] == turn and m["role"] == "user"]
        replies = [m for m in messages if m["turn"] == turn and m["role"] == "assistant"]
        if len(replies) != 1 or end_event_counts[turn] != 1:
            yield "a turn was not answered exactly once"
        elif replies[0]["status"] != "completed":
            yield "a turn failed"
        elif get_words(replies[0]) != user_message_ids:
            yield "a reply does not answer its own turn's messages"


def measure_takeovers(messages, events, faults):
    """Yield the seconds from a kill or stall to the reply, for each recovered turn."""
    superseded_counts = Counter(e["turn"] for e in events if e["type"] == "reply.superseded")
    fault_times = [start_time for fault, start_time in faults if fault in ("kill", "stall")]
    for turn in superseded_counts:
        times = [message["created_at"] for message in messages if message["turn"] == turn]
        # An attempt that no message superseded was recovered.
        earlier_fault_times = [start_time for start_time in fault_times if start_time < times[-1]]
        if superseded_counts[turn] >= len(times) - 1 and earlier_fault_times:
            yield times[-1] - earlier_fault_times[-1]


async def run_with_faults(cluster, message_count, user_count, seed, fenced=True):
    """Return the violation counts and a summary of the run."""
    rng = random.Random(seed)
    async with AsyncExitStack() as stack:
        temp_directory, backend = (
            Path(stack.enter_context(TemporaryDirectory())),
            FakeBackend(random.Random(seed)),
        )
        settings = SETTINGS.format(url=await backend.serve(stack)) + format_storage_toml(
            cluster.create_storage()
        )
        (temp_directory / "vaiven.toml").write_text(settings)
        command = COMMAND if fenced else [sys.executable, "-c", UNFENCED_SCRIPT]
        nodes = [
            ServerProcess(temp_directory, "--data", name, command=command, environment=S3_KEYS)
            for name in "abc"
        ]
        await asyncio.gather(*map(stack.enter_async_context, nodes))
        headers = {"Authorization": f"Bearer {await nodes[0].create_key()}"}
        client = aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=1.5))
        fault_run = FaultRun(
            rng, cluster, nodes, await stack.enter_async_context(client), message_count
        )
        user_coroutines = [
            fault_run.simulate_user(user_index, rng.random()) for user_index in range(user_count)
        ]
        await asyncio.gather(fault_run.inject_faults(rng.random()), *user_coroutines)

        violation_counts, takeover_seconds, turn_count = Counter(), [], 0
        for conversation_id, sent_ids in fault_run.acknowledged.items():
            messages, events = await fault_run.fetch_history(conversation_id)
            violation_counts.update(find_violations(sent_ids, messages, events))
            takeover_seconds += measure_takeovers(messages, events, fault_run.faults)
            turn_count += len({message["turn"] for message in messages})
        violation_counts.update(
            "a tool call was repeated" for count in backend.charge_counts.values() if count > 1
        )
    return violation_counts, {
        "Messages acknowledged": sum(map(len, fault_run.acknowledged.values())),
        "Turns": turn_count,
        "Tool calls": len(backend.charge_counts),
        **{
            f"Faults: {kind}": count
            for kind, count in Counter(fault_kind for fault_kind, _ in fault_run.faults).items()
        },
        "Turns seen taken over": len(takeover_seconds),
        TAKEOVER_LABEL: round(max(takeover_seconds, default=0), 1),
    }
