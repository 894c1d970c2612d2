"""Whole turns against loopback servers that enforce one service's rule each."""

import json
from base64 import b64decode

import pytest

from tests.agents.helpers import send_and_wait
from tests.support.files import create_image
from tests.support.vendor_servers.chat_completions import encode_delta
from tests.support.vendor_servers.connect import PROTOCOLS, start_engine
from tests.support.vendor_servers.server import Reply, check_rule
from vaiven import ServiceError
from vaiven.agents import model_request

COMPATIBLE = "openai-compatible"
TOOLS = {"stock": lambda part="": f"3 of {part}"}
CALL_DELTA = encode_delta(
    "tool_calls", tool_calls=[{"id": "c1", "function": {"name": "stock", "arguments": "{}"}}]
)
CALLING = Reply((), (("stock", {}),))
VISION = {"accepts": ["image"], "context_tokens": 64_000}
AZURE_FILTER = {"error": {"code": "content_filter", "param": "prompt", "message": "Filtered"}}
MODERATION = {
    "error": {
        "code": 403,
        "message": "Your input was flagged",
        "metadata": {"reasons": ["violence"], "flagged_input": "forbidden"},
    }
}
TOOL_USE_FAILED = {
    "error": {"type": "invalid_request_error", "code": "tool_use_failed", "message": "Failed"}
}


@pytest.fixture(autouse=True)
def _disable_retry_delays(monkeypatch):
    monkeypatch.setattr(model_request, "_RETRY_DELAYS", (0, 0))


def list_assistant_messages(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def list_images(body):
    contents = (m["content"] for m in body["messages"] if isinstance(m["content"], list))
    urls = (p["image_url"]["url"] for parts in contents for p in parts if "image_url" in p)
    return [b64decode(url.partition(",")[2]) for url in urls]


@pytest.mark.parametrize("provider", PROTOCOLS)
async def test_a_call_written_as_text_runs_and_is_not_shown(provider, tmp_path):
    model_output = '<tool_call>{"name": "stock", "arguments": {"part": "chain"}}</tool_call>'
    async with start_engine(provider, tmp_path, tools=TOOLS) as (server, chat):
        server.replies = [Reply(("Checking.", *model_output))]
        events = [event async for event in chat.stream(await chat.send("Any chains?"))]
    assert events[-1].text == "Checking.\n\nHello there."
    assert "stock" not in str(events)
    assert "3 of chain" in str(server.requests[-1])
    assert server.validation_errors == []


async def test_a_quoted_call_is_shown_and_does_not_run(tmp_path):
    model_output = 'The email says "<tool_call>{"name": "stock", "arguments": {}}</tool_call>". Ok?'
    async with start_engine(COMPATIBLE, tmp_path, tools=TOOLS) as (server, chat):
        server.replies = [Reply(tuple(model_output))]
        assert (await send_and_wait(chat)).text == model_output
    assert len(server.requests) == 1


async def test_a_malformed_text_call_is_reported_to_the_model(tmp_path):
    async with start_engine(COMPATIBLE, tmp_path, tools=TOOLS) as (server, chat):
        server.replies = [Reply(('<tool_call>{"name": "stock", "arguments": {</tool_call>',))]
        assert (await send_and_wait(chat)).text == "Hello there."
    assert "must be a JSON object" in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("provider", "rejection"),
    [
        *((provider, Reply((), ending="filtered")) for provider in PROTOCOLS),
        (COMPATIBLE, Reply(status=400, error_body=AZURE_FILTER)),
        ("openai", Reply(status=400, error_body=AZURE_FILTER)),
        (COMPATIBLE, Reply(status=403, error_body=MODERATION)),
    ],
)
async def test_a_filtered_message_is_named_and_left_out(provider, rejection, tmp_path, caplog):
    def apply_filter(body):
        if "forbidden" in json.dumps(body):
            server.replies = [rejection]

    async with start_engine(provider, tmp_path, **VISION) as (server, chat):
        server.extra_check = apply_filter
        await send_and_wait(chat, "I am Ana")
        with pytest.raises(ServiceError) as raised:
            await send_and_wait(
                chat, "Look", files=[await chat.upload(b"forbidden text", "notes.txt")]
            )
        assert raised.value.code == "message_filtered"
        assert (await send_and_wait(chat, "When do you open?")).text == "Hello there."
    assert len(server.requests) == 3
    assert "I am Ana" in str(server.requests[-1]) and "Look" not in str(server.requests[-1])
    assert "api_key_env" not in caplog.text


async def test_unanswered_messages_before_a_filtered_one_are_left_out(tmp_path):
    """0.1.0 stored a filtered message as `model_empty`."""
    async with start_engine(COMPATIBLE, tmp_path) as (server, chat):
        server.replies = [Reply(()), Reply((), ending="filtered")]
        for text in ("forbidden", "Hello?"):
            with pytest.raises(ServiceError):
                await send_and_wait(chat, text)
        await send_and_wait(chat)
    assert "forbidden" not in str(server.requests[-1])


@pytest.mark.parametrize(
    "error_message",
    [
        "At most 2 image(s) may be provided in one prompt.",
        "Total number of images exceeds the maximum allowed of 2.",
        "3 images provided, but the model supports a maximum of 2 images.",
    ],
)
async def test_the_oldest_images_become_text_at_the_servers_limit(error_message, tmp_path):
    images = [create_image(word) for word in ("ALPHA", "BRAVO", "DELTA", "HOTEL")]
    async with start_engine(COMPATIBLE, tmp_path, **VISION) as (server, chat):
        server.extra_check = lambda body: check_rule(len(list_images(body)) <= 2, error_message)
        for count, image in enumerate(images, 1):
            await send_and_wait(chat, files=[await chat.upload(image, "photo.png")])
            assert list_images(server.requests[-1]) == images[:count][-2:]
    assert server.validation_errors == [error_message]
    assert "ALPHA" in server.requests[-1]["messages"][1]["content"]


@pytest.mark.parametrize("reasoning_deltas", [(encode_delta(reasoning_content=""),), ()])
async def test_deepseek_gets_reasoning_content_even_if_empty(reasoning_deltas, tmp_path):
    def require_reasoning(body):
        calls = [message for message in body["messages"] if "tool_calls" in message]
        error_message = (
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        )
        check_rule(all("reasoning_content" in message for message in calls), error_message)

    async with start_engine(COMPATIBLE, tmp_path, tools=TOOLS) as (server, chat):
        server.extra_check = require_reasoning
        server.replies = [Reply(raw=(*reasoning_deltas, CALL_DELTA))]
        for _ in range(2):
            assert (await send_and_wait(chat)).text == "Hello there."
    assert len(server.validation_errors) == (0 if reasoning_deltas else 1)


def build_detail(**fields):
    return {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, **fields}


ENCRYPTED = {"type": "reasoning.encrypted", "data": "opaque"}
SIGNED_DELTAS = (
    encode_delta(reasoning="Let ", reasoning_details=[build_detail(text="Let ", signature=None)]),
    encode_delta(reasoning="me", reasoning_details=[build_detail(text="me")]),
    encode_delta(reasoning_details=[build_detail(signature="s1")]),
    encode_delta(reasoning_details=[build_detail(text="see", signature="s2"), ENCRYPTED]),
)
SIGNED_BLOCKS = [
    build_detail(text="Let me", signature="s1"),
    build_detail(text="see", signature="s2"),
]


@pytest.mark.parametrize(
    ("deltas", "expected"),
    [
        ((encode_delta(reasoning="Let "), encode_delta(reasoning="me")), {"reasoning": "Let me"}),
        (SIGNED_DELTAS, {"reasoning_details": [*SIGNED_BLOCKS, ENCRYPTED]}),
    ],
)
async def test_reasoning_is_sent_back_in_its_own_field(deltas, expected, tmp_path):
    async with start_engine(COMPATIBLE, tmp_path, tools=TOOLS) as (server, chat):
        server.replies = [Reply(raw=(*deltas, CALL_DELTA))]
        await send_and_wait(chat)
    [message] = list_assistant_messages(server.requests[-1])
    assert {key: value for key, value in message.items() if "reasoning" in key} == expected


@pytest.mark.parametrize(
    ("error_message", "is_permanent"),
    [
        ("messages.1.content.0: Invalid `signature` in `thinking` block", False),
        ("'messages.2' : property 'reasoning_details' is unsupported", True),
    ],
)
async def test_refused_reasoning_is_left_out(error_message, is_permanent, tmp_path):
    async with start_engine(COMPATIBLE, tmp_path, tools=TOOLS) as (server, chat):
        server.replies = [
            Reply(raw=(*SIGNED_DELTAS, CALL_DELTA)),
            Reply(status=400, error=error_message),
        ]
        await send_and_wait(chat)
        await send_and_wait(chat)
    has_reasoning = ["reasoning" in str(request) for request in server.requests]
    assert has_reasoning == [False, True, False, not is_permanent]


async def test_openai_commentary_is_not_part_of_the_answer_and_keeps_its_phase(tmp_path):
    async with start_engine("openai", tmp_path, tools=TOOLS) as (server, chat):
        server.replies = [
            Reply((), CALLING.calls, "Hmm", commentary=("I will", " look", " it up")),
            Reply(("We have", " three."), commentary=("Found", " it")),
            Reply((), commentary=("Only", " this")),
        ]
        assert (await send_and_wait(chat)).text == "We have three."
        assert (await send_and_wait(chat)).text == "Only this"
    messages = [item for item in server.requests[-1]["input"] if item.get("role") == "assistant"]
    assert [message["phase"] for message in messages] == ["commentary", "final_answer"]
    assert "I will look it up" in str(messages[0])
    assert server.validation_errors == []


async def test_tool_use_failed_is_retried_with_the_image(tmp_path):
    image = create_image("ALPHA")
    async with start_engine(COMPATIBLE, tmp_path, tools=TOOLS, **VISION) as (server, chat):
        server.replies = [Reply(status=400, error_body=TOOL_USE_FAILED)]
        reply = await send_and_wait(chat, files=[await chat.upload(image, "photo.png")])
    assert (reply.text, reply.notices) == ("Hello there.", ())
    assert list_images(server.requests[1]) == [image]


@pytest.mark.parametrize("last_round", [CALLING, Reply(status=400, error_body=TOOL_USE_FAILED)])
async def test_the_last_round_has_an_answer_if_tool_choice_is_ignored(last_round, tmp_path):
    def ignore_tool_choice(body):
        if "tools" in body:
            server.replies = [last_round if "tool_choice" in body else CALLING]

    agent = {"max_tool_rounds": 2}
    async with start_engine(COMPATIBLE, tmp_path, agent, TOOLS) as (server, chat):
        server.extra_check = ignore_tool_choice
        assert (await send_and_wait(chat)).text == "Hello there."
    assert len(server.requests) == 4
    assert str(server.requests[-1]).count("3 of ") == 2
