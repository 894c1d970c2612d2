"""Chat Completions, through OpenAI's own Python SDK."""

import asyncio
import base64

import openai
import pytest
from sqlalchemy import func, select

from tests.support.files import create_image, create_pdf, read_speech_wav
from tests.support.internals import get_store
from tests.support.server import wait_until
from tests.support.vendor_servers.server import Reply
from vaiven.store import history_overrides, tables
from vaiven.surfaces.http import streaming


def build_user_message(*content):
    is_plain_text = len(content) == 1 and isinstance(content[0], str)
    parts = [{"type": "text", "text": c} if isinstance(c, str) else c for c in content]
    return {"role": "user", "content": content[0] if is_plain_text else parts}


def build_assistant_message(text):
    return {"role": "assistant", "content": text}


def encode_base64(data):
    return base64.b64encode(data).decode()


def build_file_part(data, name="manual.pdf"):
    data_url = f"data:application/pdf;base64,{encode_base64(data)}"
    return {"type": "file", "file": {"filename": name, "file_data": data_url}}


def build_image_part(text):
    url = f"data:image/png;base64,{encode_base64(create_image(text))}"
    return {"type": "image_url", "image_url": {"url": url}}


def create_completion(client, *messages, **options):
    return client.chat.completions.create(model="support", messages=messages, **options)


def list_prompt_messages(model):
    return [(m["role"], m["content"]) for m in model.requests[-1]["messages"][1:]]


def count_rows(client, table):
    database = get_store(client.site.engine).database
    return database.run(lambda c: c.scalar(select(func.count()).select_from(table)))


async def test_a_reply_comes_whole_with_its_usage_and_is_not_spoken(
    create_openai_client, model, speech_service
):
    client = await create_openai_client()
    completion = await create_completion(client, build_user_message("Hi"))
    assert [m.id async for m in client.models.list()] == ["support"]
    assert (completion.choices[0].message.content, completion.model) == ("Hello there.", "support")
    assert completion.choices[0].finish_reason == "stop"
    usage = completion.usage
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens > 0
    assert speech_service.synthesized_texts == []


async def test_a_stream_survives_heartbeats_and_ends_with_usage(
    create_openai_client, model, monkeypatch
):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.05)
    model.enqueue_reply(0.2, 'a "b"\n', 0.2, "ñ", ending="length")
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = [
        c
        async for c in await create_completion(
            await create_openai_client(), build_user_message("Hi"), **options
        )
    ]
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(c.choices[0].delta.content or "" for c in chunks) == 'a "b"\nñ'
    assert chunks[-1].choices[0].finish_reason == "length"
    assert (last.choices, last.usage.completion_tokens > 0) == ([], True)


async def test_the_model_gets_the_callers_history_after_the_agents_instructions(
    create_openai_client, model
):
    client = await create_openai_client('instructions = "You sell bicycles."')
    system = [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": "Rhyme."},
    ]
    await create_completion(
        client,
        *system,
        build_user_message("one"),
        build_assistant_message("uno"),
        build_user_message("two"),
        build_user_message("three"),
    )
    instructions = model.requests[-1]["messages"][0]["content"]
    assert instructions.startswith("You sell bicycles.\nBe brief.\n\nRhyme.")
    assert list_prompt_messages(model) == [
        ("user", "one"),
        ("assistant", "uno"),
        ("user", "two\n\nthree"),
    ]


async def test_concurrent_requests_never_merge_or_block_each_other(create_openai_client, model):
    client, resume = await create_openai_client(), asyncio.Event()
    await create_completion(client, build_user_message("Hi"))
    model.respond = lambda body: Reply((resume, body["messages"][-1]["content"]))
    history = [build_user_message("Hi"), build_assistant_message("Hello there.")]
    request_future = asyncio.gather(
        *(create_completion(client, *history, build_user_message(word)) for word in "abc")
    )
    await wait_until(lambda: len(model.requests) == 4)
    resume.set()
    assert [completion.choices[0].message.content for completion in await request_future] == list(
        "abc"
    )


async def test_a_resent_history_is_stored_and_read_once(
    create_openai_client, model, speech_service
):
    client = await create_openai_client()
    voice = {
        "type": "input_audio",
        "input_audio": {"data": encode_base64(read_speech_wav()), "format": "wav"},
    }
    history = [build_user_message(build_file_part(create_pdf(["The torque is 40 Nm."])), voice)]
    for index in range(4):
        completion = await create_completion(client, *history)
        first = list_prompt_messages(model)[0][1]
        assert "The torque is 40 Nm." in first and first.endswith("My chain slips.")
        assert len(list_prompt_messages(model)) == len(history)
        history += [
            build_assistant_message(completion.choices[0].message.content),
            build_user_message(f"question {index}"),
        ]
    await create_completion(client, *history[:-2])  # The last answer, once more.
    row_counts = [
        count_rows(client, t)
        for t in (tables.conversations, tables.files, history_overrides.briefings)
    ]
    assert (row_counts, speech_service.transcription_count) == ([1, 2, 1], 1)


async def test_what_the_caller_drops_from_its_history_is_gone(create_openai_client, model):
    client = await create_openai_client()
    history = [build_user_message("Read", build_file_part(create_pdf(["Code 7421."])))]
    for word in ("two", "three"):
        await create_completion(client, *history, user="ana")
        history += [build_assistant_message("Hello there."), build_user_message(word)]
    await create_completion(client, *history, user="ana")
    await create_completion(
        client,
        *history[2:],
        build_assistant_message("Hello there."),
        build_user_message("four"),
        user="ana",
    )
    assert count_rows(client, tables.conversations) == 1
    assert "7421" not in str(model.requests[-1])


async def test_an_image_is_passed_to_a_vision_model(create_openai_client, model):
    await create_completion(
        await create_openai_client(capabilities='accepts = ["image"]'),
        build_user_message("What?", build_image_part("SPOKE")),
    )
    assert "image_url" in [part["type"] for part in list_prompt_messages(model)[0][1]]


async def test_a_bad_file_is_refused_when_new_and_named_when_old(create_openai_client, model):
    client, damaged_message = (
        await create_openai_client(),
        build_user_message("Read", build_file_part(b"%PDF-1.4 cut short")),
    )
    with pytest.raises(openai.BadRequestError, match=r"manual\.pdf"):
        await create_completion(client, damaged_message)
    assert count_rows(client, tables.conversations) == 0
    await create_completion(
        client, damaged_message, build_assistant_message("Oh."), build_user_message("Never mind")
    )
    assert 'not been given the file "manual.pdf"' in list_prompt_messages(model)[0][1]


TOOL = {"type": "function", "function": {"name": "f"}}
ALLOWED_TOOLS = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [TOOL]}}


async def test_optional_client_tools_are_ignored(create_openai_client, model):
    """Open WebUI's default chat streams, and sends `tools` with no `tool_choice`."""
    client = await create_openai_client()
    for options in ({}, {"tool_choice": "auto"}, {"tool_choice": ALLOWED_TOOLS}):
        stream = await create_completion(
            client, build_user_message("Hi"), stream=True, tools=[TOOL], **options
        )
        assert "".join([c.choices[0].delta.content or "" async for c in stream]) == "Hello there."
        assert "tools" not in model.requests[-1]


async def test_another_models_tool_calls_are_omitted_from_the_history(create_openai_client, model):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [
        build_user_message("What time is it?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "12:00", "tool_call_id": "a"},
        build_assistant_message("Noon."),
    ]
    await create_completion(
        await create_openai_client(), *history, build_user_message("Thanks"), tools=[TOOL]
    )
    assert list_prompt_messages(model) == [
        ("user", "What time is it?"),
        ("assistant", "Noon."),
        ("user", "Thanks"),
    ]


@pytest.mark.parametrize(
    ("messages", "options", "expected_message"),
    [
        ([build_user_message("Hi")], {"n": 2}, "`n`"),
        ([build_user_message("Hi")], {"tools": [TOOL], "tool_choice": "required"}, "its own tools"),
        ([build_user_message("Hi")], {"tools": [TOOL], "tool_choice": TOOL}, "`tool_choice`"),
        (
            [build_user_message("Hi")],
            {"functions": [{"name": "f"}], "function_call": {"name": "f"}},
            "own tools",
        ),
        (
            [build_user_message("Hi")],
            {"response_format": {"type": "json_object"}},
            "response_format",
        ),
        (
            [{"role": "tool", "content": "1", "tool_call_id": "a"}, build_user_message("Hi")],
            {},
            "its own tools",
        ),
        ([build_user_message("Hi"), build_assistant_message("Well")], {}, "must be the user's"),
        ([build_user_message(" ")], {}, "needs text"),
        ([build_user_message({"type": "file", "file": {"file_id": "f"}})], {}, "file_data"),
        ([build_user_message({"type": "file", "file": {"file_data": "@@"}})], {}, "base64"),
        (
            [build_user_message(build_file_part(b"a"), build_file_part(b"b"))],
            {},
            "at most 1 attachment",
        ),
    ],
)
async def test_an_unsupported_request_is_a_bad_request(
    create_openai_client, model, messages, options, expected_message
):
    with pytest.raises(openai.BadRequestError, match=expected_message):
        await create_completion(await create_openai_client(), *messages, **options)
    assert model.requests == []


async def test_errors_are_the_sdks_own_and_a_failed_turn_is_not_repeated(
    create_openai_client, model
):
    client = await create_openai_client()
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.PermissionDeniedError):
        await client.with_options(
            api_key=(await client.site.create_visitor_client()).bearer
        ).models.list()
    with pytest.raises(openai.NotFoundError, match='write "support"'):
        await client.models.retrieve("gpt")
    model.enqueue_reply("Half", error="boom")
    with pytest.raises(openai.InternalServerError):
        await create_completion(client, build_user_message("Hi"))
    model.enqueue_reply("Half", error="boom")
    with pytest.raises(openai.APIError):
        _ = [
            chunk
            async for chunk in await create_completion(
                client, build_user_message("Hi"), stream=True
            )
        ]
    assert len(model.requests) == 2


@pytest.mark.parametrize("stream", [True, False])
async def test_a_client_disconnect_cancels_the_model_request(create_openai_client, model, stream):
    model.enqueue_reply("Once", asyncio.Event())
    request_future = asyncio.ensure_future(
        create_completion(await create_openai_client(), build_user_message("Hi"), stream=stream)
    )
    await wait_until(lambda: model.requests)
    if stream:
        await (await request_future).close()
    request_future.cancel()
    await wait_until(lambda: model.abandoned.is_set())
