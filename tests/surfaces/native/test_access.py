"""Authentication, authorization and rate limits."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.internals import get_store
from tests.support.server import ChatClient, FakeClock, get_reply_texts, get_status_and_code
from vaiven.store import keys

ANONYMOUS_ACCESS = "access.anonymous = true"
OTHER_AGENT = '[agents.other]\nmodel = "main"'
VISITORS_PATH = "/api/agents/support/visitors"


async def create_anonymous_client(site, **options):
    response = await (await site.create_client(**options)).post(VISITORS_PATH)
    return await site.create_client(response.raise_for_status().json()["token"], **options)


async def test_a_visitor_reaches_only_their_own_conversations_and_files(start_server):
    site = await start_server()
    ana, bea = (
        await site.create_visitor_client(user="ana"),
        await site.create_visitor_client(user="bea"),
    )
    ana_chat, bea_chat = await ana.create_chat(), await bea.create_chat()
    file_id = await ana_chat.upload(b"private", "a.txt")

    assert get_status_and_code(await ChatClient(bea, ana_chat.id).post("hi")) == (404, "not_found")
    assert get_status_and_code(await bea_chat.post("hi", files=[file_id])) == (404, "not_found")
    assert get_status_and_code(await bea.get(f"{bea_chat.path}/files/{file_id}")) == (
        404,
        "not_found",
    )
    response = await bea.get("/api/agents/support/conversations", params={"user": "ana"})
    assert [conversation["id"] for conversation in response.json()["conversations"]] == [
        bea_chat.id
    ]
    assert (
        await ChatClient(await site.create_visitor_client(user="ana"), ana_chat.id).messages() == []
    )


async def test_a_visitor_cannot_choose_an_identity(start_server):
    site = await start_server(ANONYMOUS_ACCESS)
    public_client, ana = await site.create_client(), await site.create_visitor_client(user="ana")

    assert get_status_and_code(await public_client.post(VISITORS_PATH, json={"user": "ana"})) == (
        403,
        "forbidden",
    )
    assert get_status_and_code(await ana.post(VISITORS_PATH)) == (403, "forbidden")
    response = await ana.post("/api/agents/support/conversations", json={"variables": {"a": "b"}})
    assert get_status_and_code(response) == (403, "forbidden")


@pytest.mark.parametrize("user", ["telegram:1234", "whatsapp:34600111222"])
async def test_no_token_reaches_a_messaging_apps_conversations(start_server, user):
    site = await start_server()
    response = await (await site.create_key_client()).post(VISITORS_PATH, json={"user": user})
    assert get_status_and_code(response) == (422, "invalid_request")
    assert "messaging app" in response.text


async def test_keys_are_stored_hashed_and_revoking_one_ends_its_tokens(start_server):
    site = await start_server()
    api = await site.create_key_client()
    visitor = await site.create_client((await api.post(VISITORS_PATH)).json()["token"])
    with closing(sqlite3.connect(site.engine.data / "vaiven.db")) as database:
        assert api.bearer.rpartition("_")[2] not in "".join(database.iterdump())
    assert (await visitor.get("/api/agents/support")).status_code == 200

    await get_store(site.engine).database.write(keys.revoke_key, keys.parse_key_id(api.bearer), 0.0)
    assert get_status_and_code(await visitor.get("/api/agents/support")) == (401, "unauthorized")


async def test_tokens_and_links_expire_and_cannot_be_swapped(start_server):
    clock = FakeClock()
    site = await start_server(clock=clock)
    chat = await (await site.create_visitor_client(user="ana")).create_chat()
    await chat.send_and_wait(files=[await chat.upload(b"hola", "a.txt")])
    file_url = (await chat.messages())[0]["parts"][0]["url"]
    public_client = await site.create_client()

    assert (await public_client.get(file_url)).content == b"hola"
    assert (await public_client.get(file_url.replace("/files/", "/files/x"))).status_code == 404
    assert (await public_client.get(f"/api/files/{chat.api.bearer}/a")).status_code == 404
    link_token_client = await site.create_client(file_url.split("/")[-2])
    assert (await link_token_client.get("/api/agents/support")).status_code == 401
    clock.now += 25 * 3600
    assert (await public_client.get(file_url)).status_code == 404
    assert "expired" in (await chat.post("hi")).text


async def test_anonymous_visitors_need_an_open_agent_and_can_renew(start_server):
    site = await start_server(ANONYMOUS_ACCESS, extra_toml=OTHER_AGENT)
    public_client = await site.create_client()
    assert get_status_and_code(await public_client.post("/api/agents/other/visitors")) == (
        401,
        "unauthorized",
    )
    assert get_status_and_code(await public_client.post("/api/agents/absent/visitors")) == (
        401,
        "unauthorized",
    )

    chat = await (await create_anonymous_client(site)).create_chat()
    assert get_reply_texts(await chat.send_and_wait("Hi")) == ["Hello there."]
    renewed_client = await site.create_client((await chat.api.post(VISITORS_PATH)).json()["token"])
    assert len(await ChatClient(renewed_client, chat.id).messages()) == 2
    assert (
        await ChatClient(await create_anonymous_client(site), chat.id).post("hi")
    ).status_code == 404


@pytest.mark.parametrize(
    "host", ["evil.example", "localhost.evil.example", "a@localhost", "localhost/x"]
)
async def test_a_foreign_host_name_is_refused(start_server, host):
    public_client = await (await start_server()).create_client()
    assert get_status_and_code(await public_client.get("/health", headers={"host": host})) == (
        400,
        "host_not_allowed",
    )


async def test_an_open_agent_is_not_published_by_a_tunnel(start_server):
    public_client = await (await start_server(ANONYMOUS_ACCESS)).create_client()
    response = await public_client.post(VISITORS_PATH, headers={"x-forwarded-for": "203.0.113.9"})
    assert get_status_and_code(response) == (403, "not_public")


async def test_public_url_sets_the_host_and_the_base_of_links(start_server):
    site = await start_server(ANONYMOUS_ACCESS, server='public_url = "https://chat.example/bots/"')
    api = await create_anonymous_client(site)
    api.headers.update({"host": "chat.example", "origin": "https://chat.example", "via": "proxy"})
    chat = await api.create_chat()
    await chat.send_and_wait(files=[await chat.upload(b"hola", "a.txt")])

    assert (await chat.messages())[0]["parts"][0]["url"].startswith(
        "https://chat.example/bots/api/files/"
    )


async def test_only_the_origins_that_an_agent_lists_may_use_it(start_server):
    site = await start_server(
        f'{ANONYMOUS_ACCESS}\naccess.origins = ["https://Shop.example:443/"]',
        extra_toml=OTHER_AGENT,
    )
    shop_headers, unlisted_headers = (
        {"origin": "https://shop.example"},
        {"origin": "https://evil.example"},
    )
    public_client, other_client = await site.create_client(), await site.create_key_client("other")

    allowed_response = await public_client.post(VISITORS_PATH, headers=shop_headers)
    assert allowed_response.headers["access-control-allow-origin"] == shop_headers["origin"]
    assert get_status_and_code(
        await public_client.post(VISITORS_PATH, headers=unlisted_headers)
    ) == (403, "origin_not_allowed")
    assert get_status_and_code(
        await other_client.get("/api/agents/other", headers=shop_headers)
    ) == (
        403,
        "origin_not_allowed",
    )


@pytest.mark.parametrize(
    "limit", ["visitor_per_minute = 3", "address_per_minute = 4", "anonymous_per_day = 2"]
)
async def test_anonymous_visitors_are_rate_limited(start_server, limit):
    clock = FakeClock()
    chat = await (
        await create_anonymous_client(
            await start_server(f"{ANONYMOUS_ACCESS}\naccess.{limit}", clock=clock)
        )
    ).create_chat()
    first = await chat.send("one", id="a")
    await chat.send("two")

    response = await chat.post("three")
    assert get_status_and_code(response) == (429, "rate_limited")
    assert int(response.headers["retry-after"]) > 0
    assert await chat.send("one", id="a") == first
    clock.now += int(response.headers["retry-after"])
    await chat.send("three")


@pytest.mark.parametrize(("proxies", "status"), [("[]", 429), ('["127.0.0.0/8"]', 200)])
async def test_a_forwarded_ip_address_is_trusted_only_from_a_listed_proxy(
    start_server, proxies, status
):
    server = f'public_url = "http://chat.example"\ntrusted_proxies = {proxies}'
    site = await start_server(
        f"{ANONYMOUS_ACCESS}\naccess.address_per_minute = 1", server=server, clock=FakeClock()
    )
    public_client = await site.create_client()
    await public_client.post(VISITORS_PATH, headers={"x-forwarded-for": "203.0.113.1"})

    assert (
        await public_client.post(VISITORS_PATH, headers={"x-forwarded-for": "203.0.113.2"})
    ).status_code == status


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("x-forwarded-for", "198.51.100.{spoofed}, 203.0.113.{client}"),
        ("x-real-ip", "203.0.113.{client}"),
        ("forwarded", 'for=198.51.100.{spoofed}, For="[2001:db8:{client}::1]:4711";proto=https'),
    ],
)
async def test_visitors_behind_a_loopback_proxy_have_separate_limits(
    start_server, header, template
):
    server = 'public_url = "http://chat.example"'
    site = await start_server(
        f"{ANONYMOUS_ACCESS}\naccess.address_per_minute = 1", server=server, clock=FakeClock()
    )
    proxy, statuses = await site.create_client(), []
    for spoofed, client in enumerate((1, 2, 1)):
        headers = {header: template.format(spoofed=spoofed, client=client)}
        statuses.append((await proxy.post(VISITORS_PATH, headers=headers)).status_code)
    assert statuses == [200, 200, 429]


async def test_a_refused_upload_uses_only_its_senders_quota(start_server):
    limits = "anonymous_per_day = 2, anonymous_mb_per_day = 1, visitor_per_minute = 5"
    site = await start_server(f"access = {{ anonymous = true, {limits} }}", clock=FakeClock())
    chat, other_chat = [await (await create_anonymous_client(site)).create_chat() for _ in range(2)]
    unsupported, damaged = bytes(range(256)) * 3500, b"%PDF-1.4 " + bytes(900_000)
    responses = [
        await chat.post_file(unsupported, "a.bin"),
        await chat.post_file(damaged, "a.pdf"),
        await chat.post_file(b"text", "a.txt", purpose="other"),
        await chat.post_file(b"word " * 300_000, "a.txt"),
        await chat.post_file(b"text", "a.txt"),
    ]
    assert [response.status_code for response in responses] == [415, 422, 422, 429, 429]
    assert "one minute" in responses[-1].text

    await other_chat.send(files=[await other_chat.upload(b"word " * 40_000, "a.txt")])
    assert get_status_and_code(await other_chat.post_file(b"text", "b.txt")) == (
        429,
        "rate_limited",
    )
