"""The console on PostgreSQL, across two servers that share a settings file."""

import asyncio
from contextlib import AsyncExitStack

from tests.support.cluster import format_storage_toml
from tests.support.process import ServerProcess, run_vaiven
from tests.support.server import ApiClient, build_settings
from tests.surfaces.console.client import AGENT_PATH


async def test_one_link_and_one_save_serve_every_server(cluster, model, tmp_path):
    (tmp_path / "vaiven.toml").write_text(
        build_settings(model, extra_toml=format_storage_toml(cluster.create_storage()))
    )
    servers = [ServerProcess(tmp_path, "--data", name) for name in ("a", "b")]
    async with AsyncExitStack() as stack:
        await asyncio.gather(*map(stack.enter_async_context, servers))
        token = (await run_vaiven("console", cwd=tmp_path)).stdout.strip().partition("#token=")[2]
        first_client, second_client = [
            await stack.enter_async_context(ApiClient(s.url, token)) for s in servers
        ]
        chat_token = (await first_client.post(f"{AGENT_PATH}/chat-token")).json()["token"]
        visitor = await stack.enter_async_context(ApiClient(servers[1].url, chat_token))

        (
            await first_client.patch(AGENT_PATH, json={"changes": {"page.title": "Shared"}})
        ).raise_for_status()
        async with asyncio.timeout(30):
            while "Shared" not in (await visitor.get("/api/agents/support")).text:
                await asyncio.sleep(0.1)

        await (chat := await visitor.create_chat()).send_and_wait("Un ÑANDÚ")
        query = {"text": "nandu", "after": "9999999999.5_z"}
        (conversation,) = (
            await second_client.get(f"{AGENT_PATH}/conversations", params=query)
        ).json()["conversations"]
        assert (conversation["id"], conversation["messages"]) == (chat.id, 2)
        assert (
            "ÑANDÚ"
            in (await first_client.get(f"{AGENT_PATH}/export", params={"format": "csv"})).text
        )
