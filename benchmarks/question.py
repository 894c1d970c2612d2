"""A question about an uploaded PDF, from the start of the upload to the first token.

The model and Open WebUI's embedding service are on loopback and cost nothing, and its query
rewriting is off. Every upload is a different file, so no cache helps.
Medians of nine, after one to warm up.
"""

import random
from itertools import count
from statistics import median

import uvloop

from benchmarks import clients, servers
from benchmarks.model_server import PROSE
from benchmarks.report import format_ms, print_ratio_goal, print_table
from tests.support.files import create_pdf

APIS = {
    "Native API": clients.run_native_turn,
    "OpenAI API": clients.run_openai_turn,
    "GPTBots API": clients.run_gptbots_turn,
}
SEEDS = count()


def generate_report(page_count, seed):
    rng, words = random.Random(seed), PROSE.split()
    lines = (" ".join(rng.choices(words, k=16)) for _ in range(page_count * 45))
    return "report.pdf", create_pdf(
        "\n".join(next(lines) for _ in range(45)) for _ in range(page_count)
    )


async def measure_first_tokens(targets, page_count):
    """Return each target's median. Runs are interleaved, so machine load affects all equally."""
    times, question = [[] for _ in targets], "How long does fitting take? pace=3,5"
    for _ in range(10):
        for samples, (server, run_turn) in zip(times, targets, strict=True):
            async with clients.create_session(server) as client:
                samples.append(
                    await run_turn(client, question, file=generate_report(page_count, next(SEEDS)))
                )
    return [median(samples[1:]) for samples in times]


async def main():
    async with (
        servers.run_model_server() as model_url,
        servers.run_vaiven_server(model_url) as vaiven_server,
        servers.run_open_webui(model_url) as peer,
    ):
        rows, targets = (
            [],
            [
                *((vaiven_server, run_turn) for run_turn in APIS.values()),
                (peer, clients.run_open_webui_turn),
            ],
        )
        for page_count in (2, 100):
            *vaiven_seconds, peer_seconds = await measure_first_tokens(targets, page_count)
            ratio = peer_seconds / max(vaiven_seconds)
            rows.append(
                [
                    f"{page_count} pages",
                    *map(format_ms, vaiven_seconds),
                    format_ms(peer_seconds),
                    f"{ratio:.1f}x",
                ]
            )
    print_table(["Upload to first token", *APIS, "Open WebUI", "Ratio to our slowest"], rows)
    print_ratio_goal("Question about a 100-page PDF, Open WebUI", 5, ratio)


if __name__ == "__main__":
    uvloop.run(main())
