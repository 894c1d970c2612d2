"""Reading speed and fidelity beside markitdown and other libraries, and cost at large sizes.

Ours is timed warm, through a worker process, with no cache. The peers are timed in process.
The generated files are larger than the corpus's. `--files DIRECTORY` adds your own.
"""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import peers
from benchmarks.document_peers import LIBRARIES, get_warm_median, needs_more_samples
from benchmarks.report import format_ms, print_goal, print_ratio_goal, print_table
from tests.support.generated_documents import LAST_FACT, generate_document
from vaiven.core.errors import Refused
from vaiven.readers import extract_file
from vaiven.retrieval.passages import shorten_text
from vaiven.workers import WorkerPool

BENCHMARKS_DIRECTORY = Path(__file__).parent
CORPUS = BENCHMARKS_DIRECTORY.parents[1] / "shared" / "corpus" / "documents"
PACKAGES = [
    *("markitdown[docx,pdf,pptx,xls,xlsx]", "office-oxide", "pdf-oxide", "kreuzberg", "liteparse"),
    *("firecrawl-anydoc", "pypdfium2", "python-calamine", "html-to-markdown"),
]
# The formats that markitdown supports, and the sizes of the generated files.
SIZES = {
    "pdf": (3, 20),
    "docx": (5, 60),
    "pptx": (8, 50),
    "xlsx": (90, 2000),
    "xls": (60, 2500),
    "epub": (3, 20),
    "html": (30, 180),
    "csv": (400, 6000),
    "zip": (2, 8),
}
NEEDS_OCR = re.compile(r"scan\.pdf|.*\.(jpg|heic|tif)")


async def time_vaiven(paths, use_cpu_time):
    pool, results = WorkerPool(1, memory_mb=2000, niceness=0), {}

    async def read_clock():
        if use_cpu_time:
            return await pool.run(time.process_time, timeout_seconds=60) + time.process_time()
        return time.perf_counter()

    for path in sorted(paths, key=lambda path: path.stat().st_size):
        durations = []
        try:
            while needs_more_samples(durations):
                start = await read_clock()
                extraction = await pool.run(
                    extract_file, path, path.name, False, timeout_seconds=120
                )
                durations.append(await read_clock() - start)
            results[str(path)] = (get_warm_median(durations), extraction.text)
        except Refused:
            results[str(path)] = (None, None)
    await pool.close()
    return results


def time_peer(library, paths, use_cpu_time, temp_directory):
    python, output = (
        peers.ensure_environment("documents", PACKAGES) / "python",
        temp_directory / "peer.json",
    )
    clock = "process_time" if use_cpu_time else "perf_counter"
    command = [python, BENCHMARKS_DIRECTORY / "document_peers.py", library, clock, output, *paths]
    subprocess.run(command, check=True, capture_output=True)
    return json.loads(output.read_text())


def print_speed(title, paths, results):
    """Print a speed table. Return the speedup over markitdown by format, and overall."""
    rows, ratios = [], {}

    def get_total_seconds(library, files):
        durations = [results[library].get(file, (None,))[0] for file in files]
        return None if None in durations else sum(durations)

    def add_row(name, files, fastest_peer):
        vaiven_result, peer_result = (
            get_total_seconds("vaiven", files),
            get_total_seconds("markitdown", files),
        )
        ratios[name] = peer_result / vaiven_result
        rows.append(
            [
                name,
                len(files),
                format_ms(vaiven_result),
                format_ms(peer_result),
                f"{ratios[name]:.1f}x",
                fastest_peer,
            ]
        )

    paths = [str(path) for path in paths if path.suffix[1:] in SIZES]
    common_paths = [
        path
        for path in paths
        if get_total_seconds("vaiven", [path]) and get_total_seconds("markitdown", [path])
    ]
    for suffix in SIZES:
        if files := [path for path in common_paths if path.endswith(f".{suffix}")]:
            best_peer_result, peer = min(
                (get_total_seconds(library, files) or float("inf"), library)
                for library in LIBRARIES
            )
            add_row(suffix.upper(), files, f"{peer}, {format_ms(best_peer_result)}")
    add_row("All", common_paths, "")
    print_table([title, "Files", "Vaivén", "markitdown", "Ratio", "Fastest peer"], rows)
    if skipped_names := [Path(path).name for path in paths if path not in common_paths]:
        print(f"Left out, as one of the two refused them: {', '.join(skipped_names)}.\n")
    return ratios


def print_cli_speed(paths):
    def time_command(*command):
        start_time = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, cwd=paths[0].parent)
        return time.perf_counter() - start_time

    commands = (
        (Path(sys.executable).parent / "vaiven", "read"),
        (peers.ensure_environment("documents", PACKAGES) / "markitdown",),
    )
    rows = []
    for path in paths:
        vaiven_result, peer_result = (
            statistics.median(time_command(*command, path) for _ in range(5))
            for command in commands
        )
        rows.append(
            [
                path.name,
                format_ms(vaiven_result),
                format_ms(peer_result),
                f"{peer_result / vaiven_result:.1f}x",
            ]
        )
    print_table(
        ["From the command line, start included", "`vaiven read`", "`markitdown`", "Ratio"], rows
    )


def count_met_expectations(entry, results):
    """Count the expectations of the manifest `entry` that a library's `results` meet."""
    text = results.get(str(CORPUS / entry["file"]), (None, ""))[1]
    if entry.get("error") or not text:
        return int(bool(entry.get("error")) and text is None)
    text = " ".join(text.lower().split())
    present_count = sum(phrase.lower() in text for phrase in entry["contains"])
    return present_count + sum(phrase.lower() not in text for phrase in entry.get("lacks", ()))


def print_recall(manifest, generated_paths, results):
    non_ocr_entries = [entry for entry in manifest if not NEEDS_OCR.fullmatch(entry["file"])]

    def count_expectations(entries):
        return sum(len(e["contains"]) + len(e.get("lacks", ())) + ("error" in e) for e in entries)

    rows = []
    for library, library_results in results.items():
        scores = [
            sum(count_met_expectations(entry, library_results) for entry in entries)
            for entries in (manifest, non_ocr_entries)
        ]
        complete_count = sum(
            LAST_FACT in (library_results.get(str(path), (0, ""))[1] or "")
            for path in generated_paths
        )
        rows.append([library, *scores, complete_count])
    header = [
        "Expectations met (model-labelled; peers without OCR)",
        f"Manifest, of {count_expectations(manifest)}",
        f"Without scans and images, of {count_expectations(non_ocr_entries)}",
        f"Generated files read to their end, of {len(generated_paths)}",
    ]
    print_table(header, rows)
    vaiven_result, best_peer_result = rows[0][1], max(row[1] for row in rows[1:])
    print_goal(
        "Corpus expectations met",
        f"more than the best peer's {best_peer_result}",
        str(vaiven_result),
        vaiven_result > best_peer_result,
    )


async def measure_speed(temp_directory, use_cpu_time, extra_directory):
    manifest = json.loads((CORPUS / "manifest.json").read_text())
    corpus = [CORPUS / entry["file"] for entry in manifest]
    generated_paths = [
        generate_document(temp_directory, suffix, size)
        for suffix in SIZES
        for size in SIZES[suffix]
    ]
    extra_paths = (
        sorted(path for path in extra_directory.rglob("*") if path.is_file())
        if extra_directory
        else []
    )
    paths = corpus + generated_paths + extra_paths
    results = {"vaiven": await time_vaiven(paths, use_cpu_time)}
    results |= {
        library: time_peer(library, paths, use_cpu_time, temp_directory) for library in LIBRARIES
    }
    non_ocr_paths = [path for path in corpus if not NEEDS_OCR.fullmatch(path.name)]
    print(f"markitdown is version {peers.get_version('markitdown', 'documents')}.\n")
    print_speed("The corpus, which the readers were developed on", non_ocr_paths, results)
    ratios = print_speed("Generated files", generated_paths, results)
    print_ratio_goal("Documents, markitdown", 15, ratios.pop("All"))
    slowest_format = min(ratios, key=ratios.get)
    print_ratio_goal(
        f"Documents, the closest format ({slowest_format}), markitdown", 10, ratios[slowest_format]
    )
    if extra_paths:
        print_speed("Your files", extra_paths, results)
    print_recall(manifest, generated_paths, results)
    print_cli_speed([path for path in generated_paths if path.suffix in (".pdf", ".docx")])


async def measure_large_file(path, use_cpu_time):
    """Return the seconds, the peak MB (Linux only), the extraction and its shortened text."""
    pool = WorkerPool(1, memory_mb=4000, niceness=0)
    warm_up_path = generate_document(path.parent, path.suffix[1:], 2)
    await pool.run(extract_file, warm_up_path, warm_up_path.name, False, timeout_seconds=60)
    clock = time.process_time if use_cpu_time else time.monotonic
    start = await pool.run(clock, timeout_seconds=60)
    extraction = await pool.run(extract_file, path, path.name, False, timeout_seconds=600)
    seconds = await pool.run(clock, timeout_seconds=60) - start
    shortened_text = await pool.run(
        shorten_text, extraction.text, "What is the vault code?", 6000, timeout_seconds=60
    )
    status = await pool.run(Path("/proc/self/status").read_text, timeout_seconds=60)
    await pool.close()
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024, extraction, shortened_text


async def measure_scaling(temp_directory, use_cpu_time):
    rows = []
    for suffix, size in (("pdf", 1500), ("xlsx", 200_000)):
        small_path = generate_document(temp_directory, suffix, size // 10)
        small_seconds = statistics.median(
            [(await measure_large_file(small_path, use_cpu_time))[0] for _ in range(3)]
        )
        seconds, peak_mb, extraction, shortened_text = await measure_large_file(
            generate_document(temp_directory, suffix, size), use_cpu_time
        )
        name, growth = f"{suffix.upper()}, {extraction.extent}", seconds / small_seconds
        has_last_fact = "yes" if LAST_FACT in shortened_text else "no"
        rows.append(
            [
                name,
                f"{seconds:.2f}",
                f"{small_seconds:.2f}",
                f"{growth:.1f}x",
                peak_mb,
                has_last_fact,
            ]
        )
        measured, is_met = f"{growth:.1f}x, {peak_mb} MB", growth <= 12 and peak_mb < 1000
        print_goal(f"{name}, against a tenth of it", "at most 12x, under 1 GB", measured, is_met)
    header = ["Large file", "Seconds", "A tenth of it", "Ratio", "Peak MB"]
    print_table([*header, "Last fact in 6,000 tokens"], rows)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    parser.add_argument("--only", choices=["speed", "scale"])
    parser.add_argument("--files", type=Path, help="also time the files in this directory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        if options.only != "scale":
            await measure_speed(Path(temp_directory), options.cpu, options.files)
        if options.only != "speed":
            await measure_scaling(Path(temp_directory), options.cpu)


if __name__ == "__main__":
    asyncio.run(main())
