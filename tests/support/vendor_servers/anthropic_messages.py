"""Anthropic's Messages API."""

import hashlib
import json
import re

from tests.support.vendor_servers.server import Reply, check_rule, encode_sse_event, split_in_half

BASE_PATH = ""
PATH = "/v1/messages"
OPENING_EVENT_COUNT = 2
HEARTBEAT = encode_sse_event({"type": "ping"}, "ping")
MAX_REQUEST_BYTES = 32_000_000
_MAX_IMAGE_BASE64 = 10_000_000
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "filtered": "refusal"}
_ERRORS = {400: "invalid_request", 401: "authentication", 429: "rate_limit", 529: "overloaded"}


def get_api_key(headers):
    return headers.get("x-api-key") if "anthropic-version" in headers else None


def build_text_events(tokens):
    return build_events(Reply(tuple(tokens)), {})


def _encode_event(kind, **fields):
    return encode_sse_event({"type": kind, **fields}, kind)


def remove_cache_control(value):
    """Return `value` without cache breakpoints, which are not part of the prompt."""
    if isinstance(value, dict):
        return {k: remove_cache_control(v) for k, v in value.items() if k != "cache_control"}
    return [remove_cache_control(item) for item in value] if isinstance(value, list) else value


def _compute_signature(body, messages):
    """Hash the prompt up to a thinking block, to which the block's signature is bound."""
    prefix = remove_cache_control([body.get("system"), body.get("tools"), messages])
    prefix = json.dumps(prefix, sort_keys=True)
    return hashlib.sha256(prefix.encode()).hexdigest()


def build_events(reply, body):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    # Nothing is cached unless the request asks, and `input_tokens` excludes what was.
    cached = reply.cached_tokens if "cache_control" in json.dumps(body) else 0
    usage = {"input_tokens": 11 - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
    message |= {"stop_reason": None, "usage": usage}
    yield _encode_event("message_start", message=message)
    for index, (block, deltas) in enumerate(_build_blocks(reply, body)):
        yield _encode_event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield _encode_event("content_block_delta", index=index, delta=delta)
        yield _encode_event("content_block_stop", index=index)
    stop_delta = {"stop_reason": "tool_use" if reply.calls else _STOP_REASONS[reply.ending]}
    yield _encode_event(
        "message_delta", delta=stop_delta, usage={"output_tokens": len(reply.tokens)}
    )
    yield _encode_event("message_stop")


def _build_blocks(reply, body):
    if reply.thought:
        deltas = [
            {"type": "thinking_delta", "thinking": reply.thought},
            {"type": "signature_delta", "signature": _compute_signature(body, body["messages"])},
        ]
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.tokens:
        yield (
            {"type": "text", "text": ""},
            [{"type": "text_delta", "text": token} for token in reply.tokens],
        )
    for index, (name, arguments) in enumerate(reply.calls):
        deltas = [
            {"type": "input_json_delta", "partial_json": fragment}
            for fragment in split_in_half(json.dumps(arguments))
        ]
        yield {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}, deltas


def build_error_body(status, message):
    kind = f"{_ERRORS.get(status, 'api')}_error"
    return {"type": "error", "error": {"type": kind, "message": message}}


def encode_error_event(message):
    return encode_sse_event(build_error_body(529, message), "error")


def validate_request(body):
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    from tests.support.vendor_servers.schema import validate_type

    validate_type(body, MessageCreateParamsStreaming)
    breakpoint_count = json.dumps(body).count('"cache_control":')
    check_rule(breakpoint_count <= 4, "A maximum of 4 blocks with cache_control may be provided")
    messages, pending_ids, ids = body["messages"], [], []
    check_rule(
        messages[0]["role"] == messages[-1]["role"] == "user", "must start and end with user"
    )
    for index, message in enumerate(messages):
        blocks = message["content"]
        check_rule(blocks, "all messages must have non-empty content")
        result_ids = [block.get("tool_use_id") for block in blocks[: len(pending_ids)]]
        check_rule(
            result_ids == pending_ids, "tool_use ids were found without tool_result blocks after"
        )
        pending_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += pending_ids
        for block in blocks:
            _check_block(block, body, messages[:index])
    check_rule(len(set(ids)) == len(ids), "tool_use ids must be unique")
    check_rule(not ids or body.get("tools"), "tool_use blocks need the tools parameter")


def _check_block(block, body, prefix):
    match block["type"]:
        case "text":
            check_rule(
                block["text"].strip(), "text content blocks must contain non-whitespace text"
            )
        case "image":
            check_rule(len(block["source"]["data"]) <= _MAX_IMAGE_BASE64, "image exceeds 10 MB")
        case "tool_use":
            check_rule(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: bad pattern")
        case "thinking":
            is_valid = block["signature"] == _compute_signature(body, prefix)
            check_rule(
                is_valid, "Invalid `signature`: The block is bound to a different conversation"
            )
