import asyncio
import os
import time

import pytest

from vaiven.core.errors import ServiceError
from vaiven.core.parts import Notice
from vaiven.speech.model_pool import ModelDownload, ModelWorkerPool
from vaiven.workers import notify_service


def download_when_signalled(signal_path):
    notify_service("progress", 2**20, 4 * 2**20)
    while not signal_path.exists():
        time.sleep(0.01)
    if not signal_path.read_text():
        raise OSError("The connection broke.")
    return os.getpid()


async def test_a_download_is_shared_reports_progress_and_outlives_its_first_caller(tmp_path):
    download = ModelDownload("voice", download_when_signalled, tmp_path / "gate")
    first, *others = (asyncio.create_task(download.wait_for_result()) for _ in range(3))
    while download.get_status_notice() is None:
        await asyncio.sleep(0.01)
    assert download.get_status_notice().message == "Downloading the voice: 1 of 4 MB."
    first.cancel()
    (tmp_path / "ready").write_text("go")
    (tmp_path / "ready").rename(tmp_path / "gate")
    assert len(set(await asyncio.gather(*others))) == 1
    assert download.get_status_notice() is None


async def test_a_failed_download_is_tried_again(tmp_path):
    download = ModelDownload("voice", download_when_signalled, tmp_path / "gate")
    (tmp_path / "gate").touch()
    with pytest.raises(ServiceError, match="The voice could not be prepared"):
        await download.wait_for_result()
    (tmp_path / "gate").write_text("go")
    assert await download.wait_for_result() != os.getpid()


async def test_a_crash_is_a_service_error_and_the_next_call_works():
    workers = ModelWorkerPool(19, Notice("asr_failed", "It failed."))
    with pytest.raises(ServiceError) as raised:
        await workers.run(os._exit, 1, timeout_seconds=60)
    assert (raised.value.code, raised.value.retryable) == ("asr_failed", True)
    assert await workers.run(abs, -1, timeout_seconds=60) == 1
    await workers.close()
