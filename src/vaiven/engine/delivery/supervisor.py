"""Runs each configured channel on exactly one node, and applies settings changes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from vaiven.agents.registry import prefix_settings_errors
from vaiven.core.errors import SettingsError, StorageUnavailable
from vaiven.core.settings.root import Settings
from vaiven.engine.delivery.dispatcher import get_backoff_seconds
from vaiven.engine.services import Services
from vaiven.environment import read_secret
from vaiven.store import leases
from vaiven.store.store import Store
from vaiven.tasks import BackgroundTasks, log_failure

logger = logging.getLogger(__name__)

type ChannelRunner = Callable[[str, Any], Awaitable[None]]

LEASE_SECONDS = 10.0
_POLL_INTERVAL_SECONDS = 1


def check_channels(settings: Settings) -> None:
    """Raise `SettingsError` if a channel lacks a secret or a required `public_url`."""
    for agent, kind, channel_settings in _iter_configured_channels(settings):
        _check_channel(agent, kind, channel_settings, settings.server.public_url)


def _check_channel(agent: str, kind: str, channel_settings: Any, public_url: str | None) -> None:
    key_path = f"agents.{agent}.channels.{kind}"
    for key, variable in channel_settings:
        if key.endswith("_env") and variable:
            with prefix_settings_errors(f"{key_path}.{key}"):
                read_secret(variable)
    if getattr(channel_settings, "receive", None) == "webhook" and not public_url:
        raise SettingsError(f'{key_path}.receive: "webhook" needs server.public_url')


async def supervise_channels(
    services: Services, tasks: BackgroundTasks, kind: str, run_channel: ChannelRunner
) -> None:
    """Keep `run_channel(agent, channel_settings)` running for each agent's `kind` channel."""
    channel_tasks: dict[tuple[str, Any, str | None], asyncio.Task[None]] = {}
    store, applied_settings = services.store, None
    while True:
        if applied_settings is not services.registry.settings:
            applied_settings = services.registry.settings
            public_url = applied_settings.server.public_url
            expected_keys = {
                (agent_name, channel_settings, public_url)
                for agent_name, channel_kind, channel_settings in _iter_configured_channels(
                    applied_settings
                )
                if channel_kind == kind
            }
            for removed_key in channel_tasks.keys() - expected_keys:
                task = channel_tasks.pop(removed_key)
                task.cancel()
                await asyncio.wait([task])
            for added_key in expected_keys - channel_tasks.keys():
                agent, channel_settings, _ = added_key
                try:
                    _check_channel(agent, kind, channel_settings, public_url)
                except SettingsError as error:
                    logger.error("%s/%s cannot run: %s", agent, kind, error)
                    continue
                coroutine = _run_with_restarts(
                    store, f"{agent}/{kind}", partial(run_channel, agent, channel_settings)
                )
                channel_tasks[added_key] = tasks.start(coroutine)
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


def _iter_configured_channels(settings: Settings) -> Iterator[tuple[str, str, Any]]:
    for name, agent in settings.agents.items():
        yield from (
            (name, kind, channel_settings)
            for kind, channel_settings in agent.channels
            if channel_settings
        )


async def _run_with_restarts(
    store: Store, channel: str, run_channel: Callable[[], Awaitable[None]]
) -> None:
    failure_count = 0
    while True:
        try:
            await (
                _run_with_lease(store, channel, run_channel)
                if store.database.is_shared
                else run_channel()
            )
        except Exception as error:
            log_failure(f"{channel} stopped, and will start again", error)
            failure_count += 1
        await asyncio.sleep(get_backoff_seconds(failure_count, max_seconds=60))


async def _run_with_lease(
    store: Store, lease_name: str, run_channel: Callable[[], Awaitable[None]]
) -> None:
    """Acquire the lease, then run `run_channel` until the lease cannot be renewed."""

    async def try_acquire_lease() -> bool:
        with suppress(StorageUnavailable, TimeoutError):
            async with asyncio.timeout(LEASE_SECONDS / 2):
                now = store.clock()
                return await store.database.write(
                    leases.acquire_lease, lease_name, store.node, now, LEASE_SECONDS
                )
        return False

    while not await try_acquire_lease():
        await asyncio.sleep(LEASE_SECONDS / 5)
    channel_task = asyncio.ensure_future(run_channel())
    try:
        while not channel_task.done() and await try_acquire_lease():
            await asyncio.wait([channel_task], timeout=LEASE_SECONDS / 5)
    finally:
        channel_task.cancel()
        await asyncio.wait([channel_task])
    if not channel_task.cancelled():
        channel_task.result()
