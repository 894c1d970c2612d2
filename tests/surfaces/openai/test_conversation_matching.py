"""Which stored conversation a Chat Completions request continues."""

import pytest

from tests.support.server import ChatClient
from tests.surfaces.openai.test_chat import (
    build_assistant_message,
    build_file_part,
    build_user_message,
    create_completion,
)
from vaiven.surfaces.openai import conversation_matching

REPLY = "Hello there."


async def get_conversation_id(client, *messages, **options):
    return (await create_completion(client, *messages, **options)).id.split("-")[1]


async def run_chat(client, *messages, prefix=(), **options):
    """Send `messages` one at a time with the growing history. Return each conversation id."""
    history, conversation_ids = list(prefix), []
    for message in messages:
        history.append(build_user_message(message) if isinstance(message, str) else message)
        conversation_ids.append(await get_conversation_id(client, *history, **options))
        history.append(build_assistant_message(REPLY))
    return conversation_ids


def attach_text(content):
    return build_user_message("Read this", build_file_part(content, "card.txt"))


@pytest.mark.parametrize(
    ("first_opening", "second_opening"),
    [("my card is 4111", "hello"), (attach_text(b"4111"), attach_text(b"5500"))],
    ids=["text", "files of equal name and size"],
)
async def test_equal_last_messages_do_not_share_a_conversation(
    create_openai_client, first_opening, second_opening
):
    client = await create_openai_client()
    first_ids = await run_chat(client, first_opening, "yes", "yes")
    second_ids = await run_chat(client, second_opening, "yes", "yes", "yes")
    assert len(set(first_ids)) == len(set(second_ids)) == 1
    assert first_ids[0] != second_ids[0]


async def test_equal_chats_do_not_share_a_conversation(create_openai_client):
    client = await create_openai_client()
    first_ids = await run_chat(client, "hello", "open a ticket")
    assert set(first_ids).isdisjoint(await run_chat(client, "hello", "open a ticket"))
    repeated = (
        build_user_message("hello"),
        build_assistant_message(REPLY),
        build_user_message("open a ticket"),
    )
    assert await get_conversation_id(client, *repeated) not in first_ids


async def test_a_history_that_matches_two_conversations_continues_neither(create_openai_client):
    client = await create_openai_client()
    opened_ids = [await get_conversation_id(client, build_user_message("hello")) for _ in range(2)]
    history = (
        build_user_message("hello"),
        build_assistant_message(REPLY),
        build_user_message("my card is 4111"),
    )
    assert await get_conversation_id(client, *history) not in opened_ids


async def test_the_system_message_and_the_whole_reply_must_match(create_openai_client):
    client = await create_openai_client()
    ana, bea = ({"role": "system", "content": f"This is {name}."} for name in ("Ana", "Bea"))
    (opened_id,) = await run_chat(client, "hello", prefix=[ana])
    for system, reply in ((bea, REPLY), (ana, f"{REPLY} Bea!")):
        history = (
            system,
            build_user_message("hello"),
            build_assistant_message(reply),
            build_user_message("yes"),
        )
        assert await get_conversation_id(client, *history) != opened_id
    link = "\n\n![a \\[1\\].png](http://127.0.0.1/api/files/signature/a.png)\n\n"
    history = (
        ana,
        build_user_message("hello"),
        build_assistant_message(REPLY + link),
        build_user_message("yes"),
    )
    assert await get_conversation_id(client, *history) == opened_id


async def test_a_conversation_that_advanced_after_the_lookup_is_not_continued(
    create_openai_client, monkeypatch
):
    client = await create_openai_client()
    (opened_id,) = await run_chat(client, "hello")
    native_chat, take_history = (
        ChatClient(await client.site.create_key_client(), opened_id),
        conversation_matching.import_history,
    )

    async def advance_conversation(conversation, history):
        if conversation.id == opened_id:
            await native_chat.send_and_wait("my card is 4111")
        return await take_history(conversation, history)

    monkeypatch.setattr(conversation_matching, "import_history", advance_conversation)
    history = (
        build_user_message("hello"),
        build_assistant_message(REPLY),
        build_user_message("yes"),
    )
    assert await get_conversation_id(client, *history) != opened_id


async def test_a_user_continues_with_a_shortened_or_repeated_history(create_openai_client):
    client = await create_openai_client()
    opened_id, *_ = await run_chat(client, "one", "two", "three", user="ana")
    history = (
        build_user_message("two"),
        build_assistant_message(REPLY),
        build_user_message("three"),
        build_assistant_message(REPLY),
        build_user_message("four"),
    )
    assert await get_conversation_id(client, *history, user="bea") != opened_id
    for _ in range(2):
        assert await get_conversation_id(client, *history, user="ana") == opened_id
