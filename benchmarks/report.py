"""Markdown tables, and the goals that `python -m benchmarks` gathers into its summary."""

import json
import re

_GOAL = re.compile(r"^<!-- goal (.*) -->$", re.M)


def format_table(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def print_table(header, rows):
    print(format_table(header, rows), flush=True)


def print_goal(workload, expected, measured, is_met, **extra_fields):
    fields = {
        "work": workload,
        "wanted": expected,
        "found": measured,
        "met": bool(is_met),
        **extra_fields,
    }
    print(f"<!-- goal {json.dumps(fields, ensure_ascii=False)} -->\n", flush=True)


def print_ratio_goal(workload, min_ratio, ratio):
    """Print a goal for `ratio`, the peer's cost divided by Vaivén's."""
    print_goal(
        workload,
        f"{min_ratio:g}x",
        f"{ratio:.1f}x",
        ratio >= min_ratio,
        least=min_ratio,
        ratio=round(ratio, 2),
    )


def print_time_goal(workload, max_seconds, seconds):
    print_goal(
        workload, f"under {max_seconds * 1000:,g} ms", format_ms(seconds), seconds < max_seconds
    )


def parse_goals(text):
    return [json.loads(line) for line in _GOAL.findall(text)]


def format_ms(seconds):
    return f"{seconds * 1000:,.1f} ms" if seconds < 0.1 else f"{seconds * 1000:,.0f} ms"


def get_percentile(values, fraction):
    return sorted(values)[min(len(values) - 1, int(len(values) * fraction))]
