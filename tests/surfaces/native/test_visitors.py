"""Visitor variables, per-visitor resource limits and data deletion."""

from contextlib import AsyncExitStack

from tests.support.server import ChatClient, get_status_and_code


async def test_a_variable_omitted_from_a_new_token_is_cleared(start_server, model):
    site = await start_server("""instructions = "{{ variables.shop }}/{{ variables.plan }}." """)
    chat = await site.create_chat(user="ana", variables={"shop": "north"})
    for variables in ({"plan": "admin"}, {}):
        await ChatClient(
            await site.create_visitor_client(user="ana", variables=variables), chat.id
        ).send_and_wait("Hi")
    system_prompts = [
        request["messages"][0]["content"].split("\n")[0] for request in model.requests
    ]
    assert system_prompts == ["north/admin.", "north/."]


async def test_event_streams_are_limited_per_visitor(start_server, monkeypatch):
    monkeypatch.setattr("vaiven.surfaces.http.streaming._MAX_STREAMS_PER_VISITOR", 2)
    site = await start_server()
    ana, bo = [
        await (await site.create_visitor_client(user=user)).create_chat() for user in ("ana", "bo")
    ]
    async with AsyncExitStack() as stack:
        streams = (chat.api.stream("GET", f"{chat.path}/events") for chat in (ana, ana, ana, bo))
        statuses = [(await stack.enter_async_context(stream)).status_code for stream in streams]
    assert statuses == [200, 200, 429, 200]


async def test_anonymous_uploads_have_a_daily_size(start_server):
    site = await start_server("access = { anonymous = true, anonymous_mb_per_day = 1 }")
    token = (await (await site.create_client()).post("/api/agents/support/visitors")).json()[
        "token"
    ]
    chat = await (await site.create_client(token)).create_chat()
    await chat.upload(b"words " * 100_000, "a.txt")
    assert get_status_and_code(await chat.post_file(b"words " * 100_000, "b.txt")) == (
        429,
        "rate_limited",
    )


async def test_a_position_past_the_end_and_a_mistyped_filter_are_refused(start_server):
    chat = await (await start_server()).create_chat()
    past_end_response = await chat.api.get(f"{chat.path}/events", headers={"last-event-id": "50"})
    mistyped_response = await chat.api.get("/api/agents/support/conversations?userid=bo")
    assert (
        get_status_and_code(past_end_response)
        == get_status_and_code(mistyped_response)
        == (422, "invalid_request")
    )


async def test_deleted_text_is_erased_from_the_database_files(start_server):
    site = await start_server()
    chat = await site.create_chat()
    await chat.send_and_wait("PELICAN")
    await chat.api.delete(chat.path)
    assert not [p for p in site.engine.data.glob("vaiven.db*") if b"PELICAN" in p.read_bytes()]
