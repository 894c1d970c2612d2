"""OpenAI's Responses API."""

import itertools
import json
from base64 import b64encode

from tests.support.vendor_servers.chat_completions import build_error_body, get_api_key
from tests.support.vendor_servers.server import Reply, check_rule, encode_sse_event, split_in_half

__all__ = ["build_error_body", "get_api_key"]

BASE_PATH = "/v1"
PATH = "/v1/responses"
OPENING_EVENT_COUNT = 3
HEARTBEAT = encode_sse_event({"type": "keepalive", "sequence_number": 99}, "keepalive")
MAX_REQUEST_BYTES = 50_000_000
SIGNATURE = "ZW5jcnlwdGVk"
_INCOMPLETE = {"length": "max_output_tokens", "filtered": "content_filter"}


def build_text_events(tokens):
    return build_events(Reply(tuple(tokens)), {})


def build_events(reply, body):
    for sequence_number, (kind, fields) in enumerate(_build_payloads(reply)):
        name = f"response.{kind}"
        yield encode_sse_event({"type": name, "sequence_number": sequence_number, **fields}, name)


def _build_payloads(reply):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    yield "created", {"response": response | {"status": "in_progress"}}
    output, indexes = [], itertools.count()
    for item, initial_fields, item_events in _build_items(reply):
        position_fields = {"output_index": next(indexes)}
        yield "output_item.added", position_fields | {"item": item | initial_fields}
        for kind, fields in item_events:
            yield kind, position_fields | {"item_id": item["id"]} | fields
        yield "output_item.done", position_fields | {"item": item}
        output.append(item)
    token_count = len(reply.tokens)
    usage = {"input_tokens": 11, "output_tokens": token_count, "total_tokens": 11 + token_count}
    usage["input_tokens_details"] = {"cached_tokens": reply.cached_tokens}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    response |= {"output": output, "usage": usage, "status": "completed"}
    if reason := _INCOMPLETE.get(reply.ending):
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    yield response["status"], {"response": response}


def _build_items(reply):
    """Yield each output item, its initial field values, and its intermediate events."""
    if reply.thought:
        summary = {"type": "summary_text", "text": reply.thought}
        item = {"type": "reasoning", "id": "rs_1", "summary": [summary]}
        item_events = [
            ("reasoning_summary_part.added", {"summary_index": 0, "part": summary | {"text": ""}}),
            ("reasoning_summary_text.delta", {"summary_index": 0, "delta": reply.thought}),
        ]
        initial_fields = {"summary": [], "encrypted_content": None}
        yield item | {"encrypted_content": SIGNATURE}, initial_fields, item_events
    for phase, tokens in (("commentary", reply.commentary), ("final_answer", reply.tokens)):
        if not tokens:
            continue
        text = {"type": "output_text", "text": "".join(tokens), "annotations": []}
        item = {"type": "message", "id": f"msg_{phase}", "role": "assistant", "phase": phase}
        item["status"] = "completed"
        position_fields = {"content_index": 0, "logprobs": []}
        item_events = [
            ("content_part.added", {"content_index": 0, "part": text | {"text": ""}}),
            *(("output_text.delta", position_fields | {"delta": token}) for token in tokens),
            ("output_text.done", position_fields | {"text": text["text"]}),
        ]
        yield item | {"content": [text]}, {"content": [], "status": "in_progress"}, item_events
    if reply.image:
        item = {"type": "image_generation_call", "id": "ig_1", "status": "completed"}
        item |= {"result": b64encode(reply.image).decode(), "output_format": "png"}
        yield item, {"result": None, "status": "in_progress"}, []
    for index, (name, arguments) in enumerate(reply.calls):
        item = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}"}
        item |= {"name": name, "arguments": json.dumps(arguments), "status": "completed"}
        item_events = [
            ("function_call_arguments.delta", {"delta": fragment})
            for fragment in split_in_half(item["arguments"])
        ]
        yield item, {"arguments": "", "status": "in_progress"}, item_events


def encode_error_event(message):
    fields = {"code": "server_error", "message": message, "param": None, "sequence_number": 99}
    return encode_sse_event({"type": "error", **fields}, "error")


def validate_request(body):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    from tests.support.vendor_servers.schema import validate_type

    validate_type(body, ResponseCreateParamsStreaming)
    check_rule(body.get("store") is False, "this request would be stored")
    items = body["input"]
    calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
    results = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
    check_rule(sorted(calls) == sorted(results), "No tool output found for function call")
    check_rule(len(set(calls)) == len(calls), "Duplicate call_id")
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    check_rule(all(item.get("encrypted_content") for item in reasoning), "Items are not persisted")
    if any(item.get("id", "").startswith("fc_") for item in items):
        check_rule(reasoning, "function_call was provided without its required 'reasoning' item")
