"""Failed and abandoned replies, and the quotas of anonymous users."""

import asyncio

import pytest

from tests.support.server import wait_until
from tests.surfaces.channels.helpers import only_channel, wait_for_deliveries


@only_channel("telegram")
async def test_tool_output_is_sent_though_the_reply_fails(start_channel, app, model, tmp_path):
    (tmp_path / "t.py").write_text(
        "import vaiven\ndef book(): return vaiven.ToolResult('', '4711')"
    )
    tool = '[tools.book]\ntype = "python"\nfunction = "t.py:book"'
    site = await start_channel('tools = ["book"]', extra_toml=tool)
    model.enqueue_reply(calls=(("book", {}),))
    model.enqueue_reply(status=401)
    await app.send_text("Book it")
    tool_output, apology = await wait_for_deliveries(site, app)
    assert (tool_output, "Sorry" in apology) == ("4711", True)


@only_channel("telegram")
async def test_new_stops_the_old_reply_and_makes_one_conversation(start_channel, app, model):
    site = await start_channel()
    model.enqueue_reply("Old", asyncio.Event())
    await app.send_text("Hi")
    await wait_until(lambda: model.requests)
    await app.send_text("/new")
    await app.send_text("/new")
    assert set(await wait_for_deliveries(site, app)) == {"A new conversation has started."}
    assert len(await site.engine.conversations("support")) == 2


@only_channel("telegram")
@pytest.mark.slow
async def test_a_refused_file_does_not_use_the_daily_quotas(start_channel, app, model):
    site = await start_channel("access.anonymous_mb_per_day = 1\naccess.anonymous_per_day = 2")
    await app.send_document(bytes(range(256)) * 3500, "a.bin")
    await wait_for_deliveries(site, app)
    await app.send_document(b"PELICAN " * 25_000, "a.txt")
    await wait_for_deliveries(site, app)
    assert "PELICAN" in str(model.requests)


@only_channel("telegram")
@pytest.mark.slow
async def test_anonymous_users_cannot_exceed_the_daily_upload_quota(start_channel, app, tmp_path):
    site = await start_channel("access.anonymous_mb_per_day = 1")
    for number in range(3):
        await app.send_document(f"{number} words ".encode() * 80_000, "a.txt")
    await wait_for_deliveries(site, app)
    uploads = [path for path in (tmp_path / "data" / "files").glob("*/*") if not path.suffix]
    assert len(uploads) == 1
