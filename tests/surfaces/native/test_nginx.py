"""The shipped nginx settings, in real nginx."""

import asyncio
import subprocess
from contextlib import suppress

import httpx

from tests.support.process import find_free_port
from tests.support.requirements import ROOT, require_program
from tests.support.server import ApiClient, get_reply_texts


async def test_streams_uploads_links_and_rate_limits_work_through_nginx(
    start_server, model, tmp_path
):
    nginx, port = require_program("nginx"), find_free_port()
    url = f"http://127.0.0.1:{port}"
    access = "access.anonymous = true\naccess.address_per_minute = 1"
    site = await start_server(
        access, server=f'public_url = "{url}"\ntrusted_proxies = ["127.0.0.1"]'
    )
    server_config = (ROOT / "deploy" / "nginx.conf").read_text()
    server_config = server_config.replace("vaiven:8000", site.url.removeprefix("http://"))
    server_config = server_config.replace("listen 80", f"listen 127.0.0.1:{port}")
    temp_directives = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main_directives = "daemon off; master_process off; pid pid; error_log stderr; events {}"
    (tmp_path / "nginx.conf").write_text(
        f"{main_directives} http {{ gzip on; gzip_types *; {temp_directives}\n{server_config} }}"
    )
    with subprocess.Popen([nginx, "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"]) as proxy:
        try:
            async with ApiClient(url, await site.create_key()) as api:
                while proxy.poll() is None:
                    with suppress(httpx.TransportError):
                        chat = await api.create_chat()
                        break
                    await asyncio.sleep(0.05)
                resume, large_content = asyncio.Event(), b"A line of a large file.\n" * 200_000
                model.enqueue_reply("Unbuffered ", resume, "end.")
                await chat.send("Hi", files=[await chat.upload(large_content, "large.txt")])
                events = await chat.read_events_until("text.delta")
                resume.set()

                assert get_reply_texts(events + await chat.read_events_until()) == [
                    "Unbuffered end."
                ]
                assert (
                    await api.get(events[0]["message"]["parts"][0]["url"])
                ).content == large_content

            # This visitor's address is in `trusted_proxies`, as all are behind Docker's NAT.
            async with ApiClient(url) as visitor:
                responses = [
                    await visitor.post(
                        "/api/agents/support/visitors", headers={"x-forwarded-for": spoofed_ip}
                    )
                    for spoofed_ip in ("203.0.113.1", "203.0.113.2", "203.0.113.3")
                ]
            assert responses[0].is_success
            assert 429 in [response.status_code for response in responses]
        finally:
            proxy.terminate()
