"""A removed agent's or a deleted user's credentials and conversations do not come back."""

import shutil

import pytest

from tests.storage.write_stored import STORED_DIRECTORY
from tests.support.cluster import format_storage_toml
from tests.support.internals import get_store
from tests.support.process import run_vaiven
from tests.support.server import ChatClient, FakeClock, build_settings, get_status_and_code
from tests.surfaces.console.client import ConsoleClient
from vaiven import Engine
from vaiven.settings_file import parse_settings
from vaiven.store import inbox, keys

SALES = '[agents.sales]\nmodel = "main"\n'
OTHER_SALES = f'{SALES}instructions = "Another team."\n'
CONVERSATIONS = "/api/agents/sales/conversations"


async def list_conversation_ids(api):
    return [row["id"] for row in (await api.get(CONVERSATIONS)).json()["conversations"]]


async def create_sales_data(site):
    api, visitor = (
        await site.create_key_client("sales"),
        await site.create_visitor_client("sales", user="ana"),
    )
    return api, visitor, await visitor.create_chat("sales")


async def apply_settings(site, model, extra_settings):
    site.engine.settings_path.write_text(build_settings(model, extra_toml=extra_settings))
    await site.app.settings_file.poll_file()
    assert site.app.settings_file.load_error is None


async def test_a_new_agent_does_not_inherit_a_removed_agents_data(
    start_server, model, storage, tmp_path
):
    site = await start_server(extra_toml=SALES + format_storage_toml(storage))
    old_api, visitor, chat = await create_sales_data(site)
    database = get_store(site.engine).database
    await database.write(inbox.set_chat_conversation, "sales/telegram", "7", chat.id)
    await apply_settings(site, model, format_storage_toml(storage))
    await apply_settings(site, model, OTHER_SALES + format_storage_toml(storage))

    for api in (old_api, visitor):
        assert get_status_and_code(await api.get(CONVERSATIONS)) == (401, "unauthorized")
    new_api = await site.create_key_client("sales")
    assert await list_conversation_ids(new_api) == []
    assert (await ChatClient(new_api, chat.id).post("Hi")).status_code == 404
    assert await database.read(inbox.get_chat_conversation, "sales/telegram", "7") is None

    archive = (await run_vaiven("archives", "list", "--data", "data", cwd=tmp_path)).stdout.strip()
    restored = await run_vaiven("archives", "restore", archive, "--data", "data", cwd=tmp_path)
    assert restored.stdout == "Restored to sales. Conversations: 1. Keys: 2.\n"
    for api in (old_api, visitor, new_api):
        assert await list_conversation_ids(api) == [chat.id]


async def test_an_agent_created_in_the_console_is_always_new(start_server, model):
    site = await start_server(extra_toml=SALES)
    old_api, _, _ = await create_sales_data(site)
    site.engine.settings_path.write_text(build_settings(model))
    console = (await ConsoleClient.sign_in(site)).api
    response = await console.post("/console/api/agents", json={"name": "sales", "model": "main"})
    assert response.status_code == 201

    assert (await old_api.get(CONVERSATIONS)).status_code == 401
    assert (await console.get("/console/api/agents/sales/keys")).json() == {"keys": []}
    new_api = await site.create_key_client("sales")
    assert await list_conversation_ids(new_api) == []
    # Deleting a user also deletes their archived conversations.
    assert list((await new_api.delete("/api/agents/sales/users/ana")).json().values()) == [1]


async def test_editing_an_agent_or_undoing_its_removal_keeps_its_data(start_server, model):
    site = await start_server(extra_toml=SALES)
    api, _, chat = await create_sales_data(site)
    for extra_settings in (OTHER_SALES, "", OTHER_SALES):
        await apply_settings(site, model, extra_settings)
    assert await list_conversation_ids(api) == [chat.id]


@pytest.mark.parametrize("creates_key", [False, True])
async def test_a_name_reused_across_restarts_starts_empty(model, tmp_path, creates_key):
    def create_engine(extra_settings):
        return Engine(
            parse_settings(build_settings(model, extra_toml=extra_settings)),
            tmp_path / "vaiven-data",
        )

    async with create_engine(SALES) as engine:
        await engine.create_conversation("sales")
    async with create_engine(""):
        pass
    if creates_key:
        (tmp_path / "vaiven.toml").write_text(build_settings(model, extra_toml=OTHER_SALES))
        key = (await run_vaiven("keys", "create", "sales", cwd=tmp_path)).stdout.strip()
    async with create_engine(OTHER_SALES) as engine:
        assert await engine.conversations("sales") == []
        if creates_key:
            assert get_store(engine).database.run(keys.authenticate_key, key) == "sales"


async def test_an_agent_removed_before_the_upgrade_is_not_revived(tmp_path, model):
    shutil.copytree(STORED_DIRECTORY / "0002" / "data", tmp_path / "data")
    async with Engine(
        parse_settings(model.build_toml("main") + SALES), tmp_path / "data"
    ) as engine:
        assert await engine.conversations("support")
        await engine.reconfigure(parse_settings(build_settings(model)))
        assert await engine.conversations("support") == []


async def test_deleting_a_user_revokes_only_that_users_tokens(start_server, storage):
    site = await start_server(extra_toml=SALES + format_storage_toml(storage), clock=FakeClock())
    api, path = await site.create_key_client(), "/api/agents/support"
    bea, ana_in_sales = (
        await site.create_visitor_client(user="bea"),
        await site.create_visitor_client("sales", user="ana"),
    )
    for _ in range(2):
        ana = await site.create_visitor_client(user="ana")
        assert (await ana.get(path)).is_success
        (await api.delete(f"{path}/users/ana")).raise_for_status()
        assert get_status_and_code(await ana.post(f"{path}/conversations")) == (401, "unauthorized")
    assert (await bea.get(path)).is_success
    assert (await ana_in_sales.get("/api/agents/sales")).is_success
