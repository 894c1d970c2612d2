"""Offline smoke test of an installed `vaiven`: `python -m tests.installed PROGRAM`.

Run it after the test suite, which downloads the models.
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.files import create_image, create_pdf, read_speech_wav
from tests.support.process import ServerProcess, find_free_port
from tests.support.server import ApiClient, filter_events, get_reply_texts


async def main(program, directory):
    unreachable_url = f"http://127.0.0.1:{find_free_port()}"
    offline_environment = dict.fromkeys(
        ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy", "HF_ENDPOINT"), unreachable_url
    )
    async with (
        ServerProcess(directory, command=[program], environment=offline_environment) as server,
        ApiClient(server.url) as anonymous_client,
    ):
        assert (
            "widget.js" in (await anonymous_client.get("/chat/assistant")).raise_for_status().text
        )
        assert "customElements" in (await anonymous_client.get("/widget.js")).text
        assert (await anonymous_client.get("/console")).is_success
        token = (await anonymous_client.post("/api/agents/assistant/visitors")).json()["token"]
        async with ApiClient(server.url, token) as api:
            chat = await api.create_chat("assistant")
            pdf_id = await chat.upload(
                create_pdf(["The shop's mascot is a pelican named Otto."]), "shop.pdf"
            )
            await chat.send("What is the name of the shop's mascot?", files=[pdf_id])
            events = await chat.read_events_until("audio.ended", "reply.failed")
            assert "Otto" in get_reply_texts(events)[0], events
            assert filter_events("part", events)[0]["part"]["purpose"] == "speech"

            image_id = await chat.upload(create_image("PELICAN"), "sign.png")
            await chat.send(
                files=[image_id], voice=await chat.upload(read_speech_wav(), "note.wav")
            )
            assert "testing routine" in (await chat.read_events_until("transcript"))[-1]["text"]
            file_info = (await api.get(f"{chat.path}/files/{image_id}")).json()
            assert (file_info["status"], file_info["notices"]) == ("ready", [])


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        asyncio.run(main(sys.argv[1], Path(temporary_directory)))
