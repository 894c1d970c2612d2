"""Every route is requested with each credential that must not have access to a conversation."""

import re

from tests.support.internals import get_store
from tests.support.server import get_reply_texts
from vaiven.store import keys
from vaiven.surfaces.http.routing import allow_anyone
from vaiven.surfaces.registry import SURFACES

ENDPOINTS = [endpoint for surface in SURFACES for endpoint in surface.endpoints]
PUBLIC_PATHS = {
    *("/", "/chat/{agent}", "/chat/{agent}/launcher", "/widget.js", "/widget-es.js", "/icon.svg"),
    *("/console", "/console/console.js", "/console/console.css"),
    *("/health", "/ready", "/openapi.json", "/api/files/{signature}/{name}"),
    *("/channels/{agent}/telegram", "/channels/{agent}/whatsapp"),
}
PRIVATE_TEXT = "PELICAN"


def test_only_the_listed_routes_are_public():
    assert {
        endpoint.path for endpoint in ENDPOINTS if endpoint.guard is allow_anyone
    } == PUBLIC_PATHS


async def test_no_route_serves_an_unauthorized_caller(start_server, model):
    site = await start_server(extra_toml='[agents.other]\nmodel = "main"')
    chat = await (await site.create_visitor_client(user="ana")).create_chat()
    model.enqueue_reply(PRIVATE_TEXT)
    file, unsent_file = [
        await chat.upload(PRIVATE_TEXT.encode(), f"{PRIVATE_TEXT}.txt") for _ in range(2)
    ]
    reply = (await chat.send_and_wait(PRIVATE_TEXT, files=[file]))[-1]["reply"]
    initial_messages = await chat.messages()
    revoked_client = await site.create_key_client()
    await get_store(site.engine).database.write(
        keys.revoke_key, keys.parse_key_id(revoked_client.bearer), 0.0
    )
    unauthenticated_clients = {
        "no key": await site.create_client(),
        "a revoked key": revoked_client,
    }
    unauthorized_clients = {
        "another agent's key": await site.create_key_client("other"),
        "another visitor's token": await site.create_visitor_client(user="bea"),
    }

    # Put the owner's ids wherever an API reads one: path, query and body.
    ids = {"id": chat.id, "agent": "support", "file": unsent_file, "message": reply, "user": "ana"}
    query = {
        "conversation_id": chat.id,
        "user": "ana",
        "user_id": "ana",
        "conversation_type": "ALL",
    }
    query |= {"page": 1, "page_size": 10, "start_time": 0, "end_time": 2**42}
    body = {"conversation_id": chat.id, "answer_id": reply, "id": reply, "feedback": "NEGATIVE"}
    body |= {"model": "support", "response_mode": "blocking"}
    body |= {"messages": [{"role": "user", "content": "Hi"}]}
    for endpoint in (candidate for candidate in ENDPOINTS if candidate.path not in PUBLIC_PATHS):
        path = re.sub(r"\{(\w+)[^}]*}", lambda match: ids.get(match[1], "x"), endpoint.path)
        request_body = {} if endpoint.path.startswith("/api/") else body
        for credential, client in (unauthenticated_clients | unauthorized_clients).items():
            response = await client.request(endpoint.method, path, params=query, json=request_body)
            description = (credential, endpoint.method, endpoint.path, response.status_code)

            assert PRIVATE_TEXT not in response.text, description
            assert chat.id not in response.text, description
            assert response.status_code != 500, description
            if credential in unauthenticated_clients:
                assert response.status_code in (401, 403, 404), description
            elif "{id}" in endpoint.path:
                assert response.status_code in (401, 404), description

    assert await chat.messages() == initial_messages
    assert len(model.requests) == 1
    assert get_reply_texts(await chat.send_and_wait(files=[unsent_file])) == ["Hello there."]
