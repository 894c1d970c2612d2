"""Rate limits over fixed time windows."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Quota:
    name: str
    limit: int
    window_seconds: int
    error_message: str
    cost: int = 1
    refundable: bool = False
    """Shared by all visitors, so one visitor's rejected requests must not exhaust it."""

    def get_window_end(self, now: float) -> int:
        return (int(now) // self.window_seconds + 1) * self.window_seconds


def build_daily_request_quota(agent: str, limit: int, error_message: str) -> Quota:
    """Build the daily quota that an agent's anonymous visitors share across all surfaces."""
    return Quota(f"{agent} day", limit, 86400, error_message, refundable=True)


def build_daily_upload_quota(agent: str, megabytes: int, size_bytes: int) -> Quota:
    error_message = "This agent has taken all the files that it can today."
    return Quota(
        f"{agent} uploads",
        megabytes * 1024,
        86400,
        error_message,
        size_bytes // 1024,
        refundable=True,
    )
