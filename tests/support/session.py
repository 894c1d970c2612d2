"""A pytest plugin with session-scoped fixtures for resources that are slow to start."""

import asyncio
import os
from contextlib import AsyncExitStack

import pytest

from vaiven.workers import WorkerPool

_MARKERS_BY_FIXTURE = {"get_browser": "browser", "cluster": "cluster", "speech": "real_model"}


def pytest_configure():
    # The product's workers run at the lowest priority. Other tests would starve them.
    if hasattr(os, "nice"):
        os.nice(19)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        for fixture, marker in _MARKERS_BY_FIXTURE.items():
            if fixture in item.fixturenames or parameters.get("storage") == fixture:
                item.add_marker(marker)


class SharedPool(WorkerPool):
    async def close(self):
        """Do nothing: the pool outlives the engine that uses it."""


@pytest.fixture(scope="session", autouse=True)
async def shared_worker_pools():
    """Engines in this process reuse warm workers. A `ServerProcess` has its own."""
    pools = {}

    def get_pool(size, **options):
        return pools.setdefault((size, *options.items()), SharedPool(size, **options))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vaiven.attachments.processor.WorkerPool", get_pool)
        patch.setattr("vaiven.speech.services.WorkerPool", get_pool)
        yield
    await asyncio.gather(*map(WorkerPool.close, pools.values()))


@pytest.fixture(scope="session")
async def get_browser():
    """One Chromium for each set of flags. Tests are isolated by browser contexts."""
    from tests.support.browser import launch_chromium

    browsers = {}
    async with AsyncExitStack() as stack:

        async def get_or_launch(*flags):
            if flags not in browsers:
                browsers[flags] = await stack.enter_async_context(launch_chromium(*flags))
            return browsers[flags]

        yield get_or_launch


@pytest.fixture(scope="session")
def cluster():
    from tests.support.cluster import S3_KEYS, run_cluster

    with pytest.MonkeyPatch.context() as patch, run_cluster() as running_cluster:
        for name, value in S3_KEYS.items():
            patch.setenv(name, value)
        yield running_cluster
