"""A seeded fault run: three servers take bursts of messages while things are killed around them.

The checker sees only the HTTP API and the tool's own log. The faults are `kill -9`, SIGSTOP past
the lease, and restarts of Redis and PostgreSQL. In a second, shorter run the servers accept writes
from attempts that were replaced, and the checker must then find violations.
"""

import argparse
import asyncio
import sys

from benchmarks.report import print_goal, print_table, print_time_goal
from tests.support.cluster import run_cluster
from tests.support.fault_run import TAKEOVER_LABEL, VIOLATIONS_LABEL, run_with_faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--people", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    arguments, columns = parser.parse_args(), []
    for messages, fenced in ((arguments.messages, True), (arguments.messages // 5, False)):
        with run_cluster() as cluster:
            result, summary = asyncio.run(
                run_with_faults(cluster, messages, arguments.people, arguments.seed, fenced)
            )
        violations = {f"Of those, {kind}": count for kind, count in result.items()}
        columns.append(summary | {VIOLATIONS_LABEL: result.total()} | violations)
    fenced, unfenced = columns
    rows = [[name, *(column.get(name, 0) for column in columns)] for name in fenced | unfenced]
    print_table(["Fault run", "As shipped", "Fencing off"], rows)
    workload = f"Violations in {arguments.messages:,} messages under faults"
    result = f"{fenced[VIOLATIONS_LABEL]} ({unfenced[VIOLATIONS_LABEL]} with fencing off)"
    print_goal(
        workload, "none", result, unfenced[VIOLATIONS_LABEL] and not fenced[VIOLATIONS_LABEL]
    )
    print_time_goal(
        "From a fault to the reply of a turn taken over, at worst", 10, fenced[TAKEOVER_LABEL]
    )
    sys.exit(bool(fenced[VIOLATIONS_LABEL]))


if __name__ == "__main__":
    main()
