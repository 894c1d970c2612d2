import os

import pytest

from vaiven import environment


@pytest.mark.parametrize(
    ("quota", "expected_cores"),
    [(None, 8), ("max 100000", 8), ("250000 100000", 2), ("50000 100000", 1)],
)
def test_a_containers_quota_limits_the_cores(quota, expected_cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.setattr(environment, "_CPU_QUOTA_PATH", tmp_path / "cpu.max")
    if quota:
        (tmp_path / "cpu.max").write_text(f"{quota}\n")
    assert environment.count_usable_cores() == expected_cores
