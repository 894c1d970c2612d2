"""Chat Completions, as OpenAI documents it, with the parts that compatible servers add."""

import copy
import json
from base64 import b64encode

from tests.support.vendor_servers.server import Reply, check_rule, encode_sse_event, split_in_half

BASE_PATH = "/v1"
PATH = "/v1/chat/completions"
OPENING_EVENT_COUNT = 1
HEARTBEAT = encode_sse_event({"choices": [{"index": 0, "delta": {"content": ""}}]})
MAX_REQUEST_BYTES = 50_000_000
_FINISH_REASONS = {"stop": "stop", "length": "length", "filtered": "content_filter"}


def get_api_key(headers):
    return headers.get("Authorization", "").removeprefix("Bearer ")


def build_text_events(tokens):
    return build_events(Reply(tuple(tokens)), {})


def _encode_chunk(**fields):
    envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return encode_sse_event(envelope | fields)


def encode_delta(finish_reason=None, **fields):
    return _encode_chunk(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])


def build_events(reply, body):
    yield encode_delta(role="assistant", content="")
    if reply.thought:
        yield encode_delta(reasoning_content=reply.thought)
    for token in reply.tokens:
        yield encode_delta(content=token)
    if reply.image:
        url = f"data:image/png;base64,{b64encode(reply.image).decode()}"
        yield encode_delta(images=[{"type": "image_url", "image_url": {"url": url}}])
    if reply.samples:
        for samples, transcript in zip(split_in_half(reply.samples), ("Good ", "day"), strict=True):
            yield encode_delta(
                audio={"data": b64encode(samples).decode(), "transcript": transcript}
            )
    for index, (name, _) in enumerate(reply.calls):
        function = {"name": name, "arguments": ""}
        call = {"index": index, "id": f"call_{index}", "type": "function", "function": function}
        yield encode_delta(tool_calls=[call])
    for fragment_index in (0, 1):
        for index, (_, arguments) in enumerate(reply.calls):
            function = {"arguments": split_in_half(json.dumps(arguments))[fragment_index]}
            yield encode_delta(tool_calls=[{"index": index, "function": function}])
    yield encode_delta("tool_calls" if reply.calls else _FINISH_REASONS[reply.ending])
    token_count = len(reply.tokens)
    usage = {
        "prompt_tokens": 11,
        "completion_tokens": token_count,
        "total_tokens": 11 + token_count,
    }
    usage["prompt_tokens_details"] = {"cached_tokens": reply.cached_tokens}
    yield _encode_chunk(choices=[], usage=usage)
    yield b"data: [DONE]\n\n"


def build_error_body(status, message):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def encode_error_event(message):
    return encode_sse_event(build_error_body(500, message))


def validate_request(body):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    from tests.support.vendor_servers.schema import validate_type

    validate_type(_remove_extensions(body), CompletionCreateParamsStreaming)
    if "audio" in body.get("modalities", ()):
        check_rule(body["audio"]["format"] == "pcm16", "only pcm16 can be streamed")
    check_rule("tools" in body or "tool_choice" not in body, "tool_choice needs tools")
    pending_ids = []
    for message in body["messages"]:
        if message["role"] == "tool":
            check_rule(message["tool_call_id"] in pending_ids, "a result has no call")
            pending_ids.remove(message["tool_call_id"])
            continue
        check_rule(not pending_ids, "a call has no result")
        pending_ids = [call["id"] for call in message.get("tool_calls", ())]
        check_rule(all(len(call_id) <= 40 for call_id in pending_ids), "an id is too long")
    check_rule(not pending_ids, "a call has no result")


def _remove_extensions(body):
    body = copy.deepcopy(body)
    if "image" in body.get("modalities", ()):
        body["modalities"].remove("image")
    for message in body["messages"]:
        for name in ("reasoning_content", "reasoning", "reasoning_details"):
            message.pop(name, None)
        for call in message.get("tool_calls", ()):
            call.pop("extra_content", None)
        if isinstance(parts := message.get("content"), list):
            parts[:] = [part for part in parts if part["type"] not in ("video_url", "input_video")]
    return body
