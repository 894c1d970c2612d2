"""A short version of `benchmarks/faults.py`."""

from tests.support.fault_run import run_with_faults


async def test_no_fault_loses_a_message_or_doubles_a_reply_or_a_call(cluster):
    violations, summary = await run_with_faults(cluster, message_count=600, user_count=12, seed=1)

    assert violations == {}
    assert summary["Messages acknowledged"] == 600
    assert summary["Tool calls"] > 50
