"""What turn-taking costs: a merge against a real llama.cpp server, a lone message in each send
mode, a long conversation, and the Python API.

A long conversation's prompt fills the model's 8,000 tokens, and has passages searched from the
latest 1,000 messages. "Within noise" means that one mode's median is no later than the other's
upper quartile.
"""

import asyncio
import os
import time
from contextlib import suppress
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import uvloop

from benchmarks import clients, servers
from benchmarks.report import format_ms, print_goal, print_table, print_time_goal
from vaiven import Engine
from vaiven.core.settings.models import ModelSettings
from vaiven.models import open_model
from vaiven.settings_file import parse_settings

MERGE_LABEL = "A merge closes the request to llama.cpp"
SINGLE_MESSAGE_LABEL = "A lone message's first token, `{}`"


async def start_tcp_proxy(port, close_times):
    """Proxy to the loopback `port`, and put the time of each client disconnect in `close_times`."""

    async def copy_stream(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def handle_connection(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", port)
        response_task = asyncio.create_task(copy_stream(upstream[0], writer))
        await copy_stream(reader, upstream[1])
        close_times.put_nowait(time.perf_counter())
        await response_task

    return await asyncio.start_server(handle_connection, "127.0.0.1", 0)


async def measure_merges():
    """Measure the seconds from sending a second message to the first model request closing."""
    local_model, close_times, latencies = (
        open_model("main", ModelSettings(provider="local")),
        asyncio.Queue(),
        [],
    )
    await local_model.start()
    model_url = await asyncio.wrap_future(local_model.process.startup_result)
    proxy = await start_tcp_proxy(urlsplit(model_url).port, close_times)
    url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    async with (
        servers.run_vaiven_server(url, key=local_model.process.api_key) as server,
        clients.create_session(server) as client,
    ):
        for _ in range(15):
            async with clients.open_event_stream(client) as (path, stream):
                await clients.post_json(
                    client, f"{path}/messages", json={"text": "Write a long story."}
                )
                async for event in clients.iter_events(stream):
                    if event["type"] == "text.delta":
                        break
                while not close_times.empty():
                    close_times.get_nowait()
                start_time = time.perf_counter()
                await clients.post_json(client, f"{path}/messages", json={"text": "About a cat."})
                latencies.append(await close_times.get() - start_time)
                await clients.post_json(client, f"{path}/stop")
                await asyncio.sleep(0.5)
    proxy.close()
    await local_model.close()
    return latencies


async def measure_single_messages(model_url):
    modes = {
        mode: ("chat", f'input.send_mode = "{mode}"') for mode in ("interruptible", "single_turn")
    }
    latencies = {mode: [] for mode in modes}
    async with servers.run_vaiven_server(model_url, modes) as server:
        for _ in range(200):
            for mode in modes:
                async with clients.create_session(server, mode) as client:
                    latencies[mode].append(await clients.run_native_turn(client, "pace=2,2", mode))
    return latencies


async def measure_python_api(model_url):
    """Measure send latency in conversations of 0, 100 and 10,000 messages."""
    os.environ["MODEL_KEY"] = "k"
    settings = parse_settings(servers.build_settings(model_url, {"chat": ("chat", "")}))
    with TemporaryDirectory() as temp_directory:
        async with Engine(settings, temp_directory) as engine:
            short_chat, long_chat = [await engine.create_conversation("chat") for _ in range(2)]
            for chat, turn_count in ((short_chat, 50), (long_chat, 5000)):
                for _ in range(turn_count):
                    await chat.reply(await chat.send("pace=2,0"))
            latencies = {}
            for _ in range(20):
                empty_chat = await engine.create_conversation("chat")
                for size, chat in (("no", empty_chat), ("100", short_chat), ("10,000", long_chat)):
                    start_time = time.perf_counter()
                    message = await chat.send("pace=2,2")
                    latencies.setdefault(
                        f"Python API, {size} messages before: acknowledged", []
                    ).append(time.perf_counter() - start_time)
                    times = [
                        time.perf_counter()
                        async for e in chat.stream(message)
                        if e.type == "text.delta"
                    ]
                    latencies.setdefault(
                        f"Python API, {size} messages before: first token", []
                    ).append(times[0] - start_time)
    return latencies


async def main():
    latencies = {MERGE_LABEL: await measure_merges()}
    async with servers.run_model_server() as model_url:
        for mode, times in (await measure_single_messages(model_url)).items():
            latencies[SINGLE_MESSAGE_LABEL.format(mode)] = times
        latencies |= await measure_python_api(model_url)
    rows = [
        [
            name,
            format_ms(median(times)),
            "{} to {}".format(*map(format_ms, quantiles(times)[::2])),
            format_ms(max(times)),
        ]
        for name, times in latencies.items()
    ]
    print_table(["Turns", "Median", "Middle half", "Worst"], rows)
    print_time_goal(
        "A merge closes the upstream request, at worst", 0.05, max(latencies[MERGE_LABEL])
    )
    interruptible_times, single_turn_times = (
        latencies[SINGLE_MESSAGE_LABEL.format(mode)] for mode in ("interruptible", "single_turn")
    )
    workload, difference_seconds = (
        "A lone message, `interruptible` less `single_turn`",
        median(interruptible_times) - median(single_turn_times),
    )
    for milestone in ("acknowledged", "first token"):
        short_history_times, long_history_times = (
            latencies[f"Python API, {n} messages before: {milestone}"] for n in ("100", "10,000")
        )
        difference = f"{(median(long_history_times) - median(short_history_times)) * 1000:+.1f} ms"
        name = f"10,000 earlier messages, less 100: {milestone}"
        print_goal(
            name,
            "within noise",
            difference,
            median(long_history_times) <= quantiles(short_history_times)[2],
        )
    print_goal(
        workload,
        "within noise",
        f"{difference_seconds * 1000:+.2f} ms",
        median(interruptible_times) <= quantiles(single_turn_times)[2],
    )


if __name__ == "__main__":
    uvloop.run(main())
