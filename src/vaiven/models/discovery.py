"""Resolves a model's capabilities: settings first, then the server probe, then defaults."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from vaiven.core.errors import ServiceError
from vaiven.core.formats import FORMATS
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.models import ModelSettings
from vaiven.models.errors import MediaLimitError

PROBE_TIMEOUT_SECONDS = 2.0
PROBE_RETRY_SECONDS = 10.0
_REFRESH_TIMEOUT_SECONDS = 0.5

_COMMON_FORMATS = {
    "image": {"jpeg", "png"},
    "audio": {"wav", "mp3"},
    "video": {"mp4"},
    "document": {"pdf"},
}


@dataclass(frozen=True, slots=True)
class ProbeResult:
    """What a server reported about a model. None marks an unreported field."""

    server: str | None = None
    input_types: tuple[str, ...] | None = None
    context_tokens: int | None = None
    calls_tools: bool | None = None
    is_final: bool = True
    """False if the server was down, or will know more once it has loaded the model."""
    max_images: int | None = None

    @property
    def is_unreachable(self) -> bool:
        return not (self.server or self.is_final)


def resolve_capabilities(
    settings: ModelSettings, probe_result: ProbeResult, defaults: ModelCapabilities
) -> ModelCapabilities:
    formats = defaults.formats
    input_types = probe_result.input_types if settings.accepts is None else settings.accepts
    if input_types is not None:
        formats = frozenset(
            name
            for file_type in input_types
            for name in {f for f in formats if FORMATS[f].type == file_type}
            or _COMMON_FORMATS[file_type]
        )
    calls_tools = probe_result.calls_tools if settings.calls_tools is None else settings.calls_tools
    return replace(
        defaults,
        formats=formats,
        context_tokens=settings.context_tokens
        or probe_result.context_tokens
        or defaults.context_tokens,
        calls_tools=defaults.calls_tools if calls_tools is None else calls_tools,
        media_count_limits=(("image", probe_result.max_images),) if probe_result.max_images else (),
        formats_unknown=probe_result.is_unreachable and settings.accepts is None,
        context_unknown=probe_result.is_unreachable and settings.context_tokens is None,
    )


class CapabilityCache:
    """Probes once. A result that is not final is refreshed in the background."""

    def __init__(
        self,
        settings: ModelSettings,
        defaults: ModelCapabilities,
        probe: Callable[[], Awaitable[ProbeResult]],
    ) -> None:
        self.probe_result = ProbeResult(is_final=False)
        self._settings, self._defaults, self._probe = settings, defaults, probe
        self._capabilities: ModelCapabilities | None = None
        self._probe_task: asyncio.Task[None] | None = None
        self._next_probe_at = 0.0
        self._probe_is_fast = True
        self._media_count_limits: dict[str, int] = {}

    def start_probe(self, immediately: bool = False) -> None:
        is_idle = self._probe_task is None or self._probe_task.done()
        if (
            not self.probe_result.is_final
            and is_idle
            and (immediately or time.monotonic() >= self._next_probe_at)
        ):
            self._probe_task = asyncio.create_task(self._run_probe())

    async def get_capabilities(self, refresh: bool = False) -> ModelCapabilities:
        # A server whose probes time out may still answer chats, which must not wait each time.
        refresh = refresh and self.probe_result.is_unreachable and self._probe_is_fast
        self.start_probe(refresh)
        if self._probe_task and (refresh or self._capabilities is None):
            timeout = _REFRESH_TIMEOUT_SECONDS if self._capabilities else None
            await asyncio.wait([self._probe_task], timeout=timeout)
        return self._capabilities or self._resolve_capabilities()

    def record_media_limit(self, error: ServiceError) -> None:
        if isinstance(error, MediaLimitError):
            self._media_count_limits[error.file_type] = error.max_count
            if self._capabilities:
                self._capabilities = self._resolve_capabilities()

    async def close(self) -> None:
        probe_task, self._probe_task = self._probe_task, None
        if probe_task and probe_task.cancel():
            await asyncio.wait([probe_task])

    async def _run_probe(self) -> None:
        started_at = time.monotonic()
        probe_result = await self._probe()
        self._probe_is_fast = time.monotonic() - started_at < PROBE_TIMEOUT_SECONDS / 2
        # A failed probe must not overwrite an earlier result.
        if not probe_result.is_unreachable:
            self.probe_result = probe_result
        self._capabilities = self._resolve_capabilities()
        self._next_probe_at = time.monotonic() + PROBE_RETRY_SECONDS

    def _resolve_capabilities(self) -> ModelCapabilities:
        capabilities = resolve_capabilities(self._settings, self.probe_result, self._defaults)
        limits = dict(capabilities.media_count_limits) | self._media_count_limits
        return replace(capabilities, media_count_limits=tuple(limits.items()))


def get_nested(value: Any, *path: str) -> Any:
    """Return the field of `value` at `path`, or None if the JSON has another shape."""
    for field in path:
        value = value.get(field) if isinstance(value, dict) else None
    return value


def pick_token_count(*candidates: Any) -> int | None:
    return next((n for n in candidates if isinstance(n, int) and n > 1), None)
