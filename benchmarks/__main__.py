"""Runs the benchmarks, and rewrites their sections, the summary and the plot in the docs.

The peers are installed on first use, in benchmarks/.peers. Keep the machine otherwise idle.
"""

import argparse
import ast
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks import plot
from benchmarks.report import format_table, parse_goals

BENCHMARKS_DIRECTORY = Path(__file__).parent
DOCS_PATH = BENCHMARKS_DIRECTORY.parent / "docs" / "benchmarks.md"
PLOT_PATH = DOCS_PATH.parent / "images" / "benchmarks.svg"


def build_section_pattern(name):
    return re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.S)


def rewrite_section(name, text):
    page = build_section_pattern(name).sub(
        lambda _: f"\n{text.strip()}\n\n", DOCS_PATH.read_text(encoding="utf-8")
    )
    DOCS_PATH.write_text(page, encoding="utf-8")


def describe_machine():
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {cpu[1] if cpu else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
    )


def run_benchmark(name):
    description = ast.get_docstring(
        ast.parse((BENCHMARKS_DIRECTORY / f"{name}.py").read_text(encoding="utf-8"))
    )
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    print(output, flush=True)
    provenance = (
        f"`python -m benchmarks.{name}`, on {time.strftime('%Y-%m-%d')}: {describe_machine()}."
    )
    rewrite_section(name, f"{description}\n\n{output.strip()}\n\n{provenance}")


def write_summary():
    goals = parse_goals(DOCS_PATH.read_text(encoding="utf-8"))
    rows = [
        [goal["work"], goal["wanted"], goal["found"], "met" if goal["met"] else "**missed**"]
        for goal in goals
    ]
    rewrite_section("summary", format_table(["Work", "Goal", "Measured", ""], rows))
    plot.draw_ratios([goal for goal in goals if "ratio" in goal], PLOT_PATH)


def main():
    known_names = re.findall(r"<!-- /(?!summary)(\w+) -->", DOCS_PATH.read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known_names)}")
    names = parser.parse_args().names or known_names
    if unknown_names := set(names) - set(known_names):
        parser.error(f"there is no benchmark named {unknown_names.pop()}")
    for name in names:
        run_benchmark(name)
        write_summary()


if __name__ == "__main__":
    main()
