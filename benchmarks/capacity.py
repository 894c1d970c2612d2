"""One server on one core: many streams at once, many idle listeners, and many turns.

The model and the clients share the other cores. A token's delay is from the model's sending it
to a client's reading it, so it includes theirs.
"""

import argparse
import asyncio
import re
import resource
import time
from contextlib import AsyncExitStack

import psutil
import uvloop

from benchmarks import clients, servers
from benchmarks.report import format_ms, get_percentile, print_goal, print_table, print_time_goal

ON_ONE_CORE = ("taskset", "--cpu-list", "0")
TIMESTAMP_PATTERN = re.compile(rb"@(\d+\.\d+) ")


async def measure_streams(server, client, count=1000):
    """Start 30 s replies over 10 s, and measure the delay of every token."""
    delays = []

    async def read_reply(index):
        await asyncio.sleep(index * 10 / count)
        async with clients.open_event_stream(client) as (path, stream):
            await clients.post_json(
                client, f"{path}/messages", json={"text": "stamped pace=600,50"}
            )
            async for chunk in stream.content.iter_any():
                now, (deltas, end_marker, _) = time.monotonic(), chunk.partition(b"reply.completed")
                delays.extend(now - float(sent_at) for sent_at in TIMESTAMP_PATTERN.findall(deltas))
                if end_marker:
                    return

    async def measure_cpu_load():
        await asyncio.sleep(12)
        initial_cpu_seconds = server.get_cpu_seconds()
        await asyncio.sleep(15)
        return (server.get_cpu_seconds() - initial_cpu_seconds) / 15

    cpu_load, *_ = await asyncio.gather(measure_cpu_load(), *map(read_reply, range(count)))
    assert len(delays) > count * 590
    print_time_goal(
        f"p99 delay of {count:,} replies on one core", 0.25, delay := get_percentile(delays, 0.99)
    )
    result = f"p99 delay {format_ms(delay)}, on {cpu_load:.2f} of a core"
    return [f"{count:,} replies at once, 20 tokens a second each", result]


async def measure_idle(server, client, count=10_000):
    async with AsyncExitStack() as stack:
        for _ in range(count // 50):
            await asyncio.gather(
                *(stack.enter_async_context(clients.open_event_stream(client)) for _ in range(50))
            )
        workload, memory_mb = f"{count:,} idle event streams", server.get_memory_mb()
    print_goal(workload, "under 500 MB", f"{memory_mb:.0f} MB", memory_mb < 500)
    return [workload, f"{memory_mb:.0f} MB in all"]


async def measure_turns(server, client, count=100_000):
    async def simulate_user():
        for _ in range(count // 10 // 20):
            await clients.run_native_turn(client, "pace=3,1")

    memory_samples = []
    for _ in range(10):
        await asyncio.gather(*(simulate_user() for _ in range(20)))
        memory_samples.append(f"{server.get_memory_mb():.0f}")
    return [f"Memory after each tenth of {count:,} turns", ", ".join(memory_samples) + " MB"]


async def main(scenario_names):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    psutil.Process().cpu_affinity(list(range(1, psutil.cpu_count())))
    rows = []
    async with servers.run_model_server() as model_url:
        for scenario in scenario_names:
            async with (
                servers.run_vaiven_server(model_url, prefix=ON_ONE_CORE) as server,
                clients.create_session(server) as client,
            ):
                rows.append(await SCENARIOS[scenario](server, client))
    print_table(["One server on one core", "Result"], rows)


SCENARIOS = {"streams": measure_streams, "idle": measure_idle, "turns": measure_turns}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SCENARIOS, action="append")
    uvloop.run(main(parser.parse_args().only or list(SCENARIOS)))
