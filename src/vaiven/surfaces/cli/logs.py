"""Logging to standard error, as text or JSON lines."""

import asyncio
import logging
from datetime import UTC, datetime
from typing import Any

import msgspec

from vaiven.tasks import log_failure


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return msgspec.json.encode(line).decode()


def configure_logging(log_format: str = "text", level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonFormatter()
        if log_format == "json"
        else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    # Below warnings, HTTP clients log their URLs, and Telegram's hold the bot token.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("vaiven").setLevel(level)


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log a task's exception without its text, which asyncio's default handler would print."""
    if (error := context.get("exception")) is not None:
        log_failure("Work that nobody awaited failed", error)
    else:
        loop.default_exception_handler(context)
