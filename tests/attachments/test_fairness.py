"""One visitor's long files do not delay another's short one."""

import asyncio
import io

import pytest
from PIL import Image

from tests.support.files import create_image
from tests.support.server import get_reply_texts

pytestmark = pytest.mark.real_model


def create_scan(text, page_count):
    page = Image.open(io.BytesIO(create_image(text)))
    page.save(output := io.BytesIO(), "PDF", save_all=True, append_images=[page] * (page_count - 1))
    return output.getvalue()


async def test_a_small_file_and_a_settings_change_overtake_four_scans(
    start_server, model, tmp_path
):
    (tmp_path / "prices.txt").write_text("chain 24.90")
    site = await start_server('knowledge = ["prices.txt"]')
    first, second = await site.create_visitor_client(), await site.create_visitor_client()
    chats = [await first.create_chat() for _ in range(4)]
    scans = await asyncio.gather(
        *(chat.upload(create_scan(chat.id, 290), "a.pdf") for chat in chats)
    )

    chat = await second.create_chat()
    async with asyncio.timeout(90):
        events = await chat.send_and_wait(
            "Read", files=[await chat.upload(b"hello world", "a.txt")]
        )
        await site.engine.reconfigure(site.engine.settings)
    assert (get_reply_texts(events), "hello world" in model.get_user_text()) == (
        ["Hello there."],
        True,
    )
    for chat, scan in zip(chats, scans, strict=True):
        assert (await first.get(f"{chat.path}/files/{scan}")).json()["status"] == "reading"
