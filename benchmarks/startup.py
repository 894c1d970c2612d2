"""Start to ready, idle memory and installed size, beside Open WebUI, on a remote model.

Every start is a first start, on an empty data folder. Memory is the resident size of all of a
server's processes after one answered turn, and again after it has read a PDF. Size leaves out
bytecode and the models' weights.
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvloop

from benchmarks import clients, servers
from benchmarks.report import print_goal, print_ratio_goal, print_table, print_time_goal
from tests.support.files import create_pdf


def time_help_command():
    start_time = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).parent / "vaiven", "--help"], capture_output=True, check=True
    )
    return time.perf_counter() - start_time


def get_directory_mb(directory):
    """Return the size of `directory` without bytecode, which not all installers write."""
    files = (
        path for path in Path(directory).rglob("*") if path.is_file() and path.suffix != ".pyc"
    )
    return sum(path.stat().st_size for path in files) / 10**6


def measure_installed_mb():
    with TemporaryDirectory() as temp_directory:
        subprocess.run(
            [
                "uv",
                "pip",
                "install",
                "-q",
                "-p",
                sys.executable,
                "--target",
                temp_directory,
                servers.ROOT,
            ],
            check=True,
        )
        return get_directory_mb(temp_directory)


async def measure_startup(start_server, run_turn, run_file_turn, model_url):
    ready_times = []
    for _ in range(3):
        async with start_server(model_url) as server, clients.create_session(server) as client:
            await run_turn(client, "pace=3,5")
            ready_times.append(server.ready_seconds)
            idle_mb = server.get_memory_mb()
            await run_file_turn(
                client, "pace=3,5", file=("a.pdf", create_pdf(["A page of some plain words."]))
            )
            after_file_mb = server.get_memory_mb()
    return median(ready_times), idle_mb, after_file_mb


async def main():
    async with servers.run_model_server() as model_url:
        vaiven_results = await measure_startup(
            servers.run_vaiven_server, clients.run_native_turn, clients.run_native_turn, model_url
        )
        peer_results = await measure_startup(
            servers.run_open_webui,
            clients.run_open_webui_turn,
            clients.run_open_webui_turn,
            model_url,
        )
    vaiven_results += (measure_installed_mb(),)
    peer_results += (get_directory_mb(servers.install_open_webui().parent / "lib"),)
    names = (
        "Start to `/health`, s",
        "Idle memory, MB",
        "After reading a PDF, MB",
        "Installed size, MB",
    )
    rows = [
        [
            name,
            *(f"{value:,.{2 * (value < 50)}f}" for value in (vaiven_value, peer_value)),
            f"{peer_value / vaiven_value:.1f}x",
        ]
        for name, vaiven_value, peer_value in zip(names, vaiven_results, peer_results, strict=True)
    ]
    print_table(["Footprint", "Vaivén", "Open WebUI, without torch", "Ratio"], rows)
    print_ratio_goal("Start to ready, Open WebUI", 4, peer_results[0] / vaiven_results[0])
    print_ratio_goal("Idle memory, Open WebUI", 4, peer_results[1] / vaiven_results[1])
    print_goal(
        "Installed size", "under 1,000 MB", f"{vaiven_results[3]:,.0f} MB", vaiven_results[3] < 1000
    )
    print_time_goal("Start to `/health`", 2, vaiven_results[0])
    print_time_goal("`vaiven --help`", 0.3, median(time_help_command() for _ in range(9)))


if __name__ == "__main__":
    uvloop.run(main())
