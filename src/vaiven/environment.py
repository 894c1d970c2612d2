"""Reads and sets the process environment."""

import os
from contextlib import suppress
from pathlib import Path

from vaiven.core.errors import SettingsError

_TELEMETRY_OPT_OUTS = (
    "ORT_DISABLE_TELEMETRY",
    "HF_HUB_DISABLE_TELEMETRY",
    "PYDANTIC_AI_NO_VERSION_CHECK",
)
_CPU_QUOTA_PATH = Path("/sys/fs/cgroup/cpu.max")


def disable_telemetry() -> None:
    """Set the opt-out variables, which libraries read on import and workers inherit."""
    os.environ.update(dict.fromkeys(_TELEMETRY_OPT_OUTS, "1"))


def count_usable_cores() -> int:
    """Count the cores available to this process, capped by the cgroup CPU quota."""
    limits = [os.process_cpu_count() or 1]
    with suppress(OSError, ValueError):  # Without a quota, the file is absent or contains "max".
        quota, period = _CPU_QUOTA_PATH.read_text().split()
        limits.append(int(quota) // int(period))
    return max(1, min(limits))


def read_secret(variable: str) -> str:
    """Return the value of the environment `variable`. Raise `SettingsError` if it is empty."""
    if value := os.environ.get(variable, "").strip():
        return value
    raise SettingsError(f"the environment variable {variable} is not set: export {variable}=...")
