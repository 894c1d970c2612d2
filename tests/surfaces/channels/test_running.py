"""Channel startup, reconfiguration and failover between servers."""

import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from tests.support.cluster import S3_KEYS, format_storage_toml
from tests.support.process import ServerProcess
from tests.support.server import build_settings, wait_until
from tests.surfaces.channels.helpers import only_channel, wait_for_deliveries
from vaiven import SettingsError
from vaiven.settings_file import parse_settings

pytestmark = pytest.mark.slow


def test_a_server_with_no_channel_imports_neither_library():
    code = "import sys, vaiven.surfaces.app; print(*{m.partition('.')[0] for m in sys.modules})"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "starlette" in imported
    assert not {"telegram", "pywa", "pywa_async"} & set(imported)


async def test_a_missing_secret_stops_the_start(start_channel, app, monkeypatch):
    monkeypatch.delenv(variable := next(iter(app.environment)))
    with pytest.raises(SettingsError, match=f"channels.{app.kind}.token_env.*{variable}"):
        await start_channel()


@only_channel("telegram")
async def test_the_allow_list_is_required(start_channel, app):
    with pytest.raises(SettingsError, match=r"channels\.telegram\.allow"):
        await start_channel(channel=app.build_toml().replace('allow = "everyone",', ""))


@only_channel("telegram")
async def test_polling_follows_the_settings(start_channel, app, model, caplog):
    site = await start_channel(channel="")

    async def reload_settings(channel):
        await site.engine.reconfigure(parse_settings(build_settings(model, channel)))

    await reload_settings(app.build_toml(f"[{app.other_user_address}]"))
    await app.send_text("one")
    assert await wait_for_deliveries(site, app) == []
    previous_poll = await wait_until(lambda: app.active_poll)
    await reload_settings(app.build_toml(f"[{app.user_address}]"))
    await wait_until(lambda: app.active_poll not in (None, previous_poll))
    await app.send_text("two")
    assert await wait_for_deliveries(site, app) == ["Re: two"]
    await reload_settings(app.build_toml(receive="webhook"))
    await wait_until(lambda: '"webhook" needs server.public_url' in caplog.text)
    await wait_until(lambda: not app.active_poll)
    assert not app.webhook


async def test_one_server_runs_a_channel_and_another_takes_over(cluster, app, model, tmp_path):
    (tmp_path / "vaiven.toml").write_text(
        build_settings(
            model, app.build_toml(), extra_toml=format_storage_toml(cluster.create_storage())
        )
    )
    first, second = (ServerProcess(tmp_path, "--data", n, environment=S3_KEYS) for n in "ab")
    async with AsyncExitStack() as stack:
        app.site_url = (await stack.enter_async_context(first)).url
        await app.send_text("one")
        await app.wait_for_messages(1)
        app.site_url = (await stack.enter_async_context(second)).url
        await asyncio.sleep(3)  # Long enough for a second poller to conflict.
        await app.send_text("two")
        await app.wait_for_messages(2)
        await asyncio.sleep(1)  # Let the send be recorded, or it is repeated.
        first.kill()
        await app.send_text("three")
        await app.wait_for_messages(3)
    assert app.texts == ["Re: one", "Re: two", "Re: three"]
    assert app.kind != "telegram" or app.conflicts == 0
