"""CPU per streamed turn and added time to first token, beside LiteLLM's proxy and Open WebUI.

A loopback model streams 100 tokens, 20 ms apart. CPU is user plus system time of a server's
processes over 150 turns that start 80 ms apart. Each of our turns is a new conversation, stored
and synced to disk; the peers store nothing. Added time is the median from a message to its first
text, less the same straight to the model: with one conversation at a time, and with 100 at once.
A server whose core cannot carry those 100 streams shows it as a queue of seconds.

The summary takes the worst of our three APIs. Each server has one worker, with logging and
telemetry off; `benchmarks/servers.py` has the peers' settings.
"""

import argparse
import asyncio
import time
from contextlib import AsyncExitStack
from functools import partial
from operator import sub
from statistics import median

import uvloop

from benchmarks import clients, peers, servers
from benchmarks.report import format_ms, print_ratio_goal, print_table

ROUNDS = 3
PROTOCOLS = {"chat": "", "anthropic": ", Anthropic's protocol", "google": ", Google's protocol"}
TARGETS = {
    "native API": (clients.run_native_turn, "chat"),
    "OpenAI API": (clients.run_openai_turn, "chat"),
    "GPTBots API": (clients.run_gptbots_turn, "chat"),
    f"native API{PROTOCOLS['anthropic']}": (clients.run_native_turn, "anthropic"),
    f"native API{PROTOCOLS['google']}": (clients.run_native_turn, "google"),
}


async def run_staggered_turns(run_turn, count, interval_seconds, text):
    start_time = time.perf_counter()

    async def run_delayed_turn(index):
        await asyncio.sleep(start_time + index * interval_seconds - time.perf_counter())
        return await run_turn(text)

    return await asyncio.gather(*map(run_delayed_turn, range(count)))


async def measure_targets(targets):
    """Return each target's CPU per turn, and its time to first token when idle and under load.

    Runs are interleaved, so machine load affects all targets equally.
    """
    cpu_per_turn, idle_latencies = dict.fromkeys(targets, 0), {name: [] for name in targets}
    for run_turn, _ in targets.values():
        await run_staggered_turns(run_turn, 20, 0.02, "pace=5,1")
    for _ in range(ROUNDS):
        for name, (run_turn, get_cpu_seconds) in targets.items():
            for _ in range(30):
                idle_latencies[name].append(await run_turn("pace=3,5"))
                await asyncio.sleep(0.02)
            initial_cpu_seconds = get_cpu_seconds()
            await run_staggered_turns(run_turn, 50, 0.08, "pace=100,20")
            cpu_per_turn[name] += (get_cpu_seconds() - initial_cpu_seconds) / 50 / ROUNDS
    measurements = {}
    for name, (run_turn, _) in targets.items():
        # Turns last 2 s and start 20 ms apart, so the last 100 start with 100 others running.
        loaded_latencies = (await run_staggered_turns(run_turn, 200, 0.02, "pace=100,20"))[100:]
        measurements[name] = (
            cpu_per_turn[name],
            median(idle_latencies[name]),
            median(loaded_latencies),
        )
    return measurements


async def main(with_peers):
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        model_url = await enter(servers.run_model_server())

        async def create_target(server, run_turn, agent):
            client = await enter(clients.create_session(server, agent))
            return partial(run_turn, client, agent=agent), server.get_cpu_seconds

        run_direct_turn = partial(
            clients.run_openai_turn, await enter(clients.create_session(url=model_url))
        )
        targets = {"floor": (run_direct_turn, lambda: 0)}
        server = await enter(
            servers.run_vaiven_server(
                model_url, {protocol: (protocol, "") for protocol in PROTOCOLS}
            )
        )
        targets |= {name: await create_target(server, *target) for name, target in TARGETS.items()}
        if with_peers:
            server = await enter(servers.run_litellm(model_url))
            targets |= {
                protocol: await create_target(server, clients.run_openai_turn, protocol)
                for protocol in PROTOCOLS
            }
            server = await enter(servers.run_open_webui(model_url))
            targets["webui"] = await create_target(server, clients.run_open_webui_turn, "chat")
        measurements = await measure_targets(targets)
    baseline = measurements.pop("floor")
    overheads = {
        name: [*map(sub, values, baseline, strict=True)] for name, values in measurements.items()
    }
    print_report({name: overheads.pop(name) for name in TARGETS}, overheads)


def print_report(vaiven_results, peer_results):
    rows = [
        [f"Vaivén, {name}", *map(format_ms, measurements)]
        for name, measurements in vaiven_results.items()
    ]
    for key, measurements in peer_results.items():
        name = (
            f"Open WebUI {peers.get_version('open-webui')}"
            if key == "webui"
            else f"LiteLLM {peers.get_version('litellm')}{PROTOCOLS[key]}"
        )
        rows.append([name, *map(format_ms, measurements)])
    print_table(["Relay", "CPU per turn", "Added time, 1 conversation", "Added time, 100"], rows)
    if not peer_results:
        return

    def get_worst_result(protocol, metric_index):
        return max(
            vaiven_results[name][metric_index]
            for name, target in TARGETS.items()
            if target[1] == protocol
        )

    print_ratio_goal(
        "CPU per turn, LiteLLM", 5, peer_results["chat"][0] / get_worst_result("chat", 0)
    )
    print_ratio_goal(
        "CPU per turn, Open WebUI", 2, peer_results["webui"][0] / get_worst_result("chat", 0)
    )
    for protocol in ("anthropic", "google"):
        workload = f"CPU per turn, LiteLLM{PROTOCOLS[protocol]}"
        print_ratio_goal(workload, 2, peer_results[protocol][0] / get_worst_result(protocol, 0))
    for metric_index, concurrency_label in ((1, "1 conversation"), (2, "100 conversations")):
        best_peer_result = min(
            peer_results["chat"][metric_index], peer_results["webui"][metric_index]
        )
        workload = f"Added time to first token, {concurrency_label}, the better peer"
        print_ratio_goal(workload, 4, best_peer_result / get_worst_result("chat", metric_index))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    uvloop.run(main(not parser.parse_args().alone))
