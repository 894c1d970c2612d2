"""Gemini's streamGenerateContent."""

import json
from base64 import b64encode, urlsafe_b64decode

from tests.support.vendor_servers.server import (
    InvalidRequestError,
    Reply,
    check_rule,
    encode_sse_event,
    split_in_half,
)

BASE_PATH = ""
PATH = "/v1beta/models/{model}:streamGenerateContent"
OPENING_EVENT_COUNT = 0
HEARTBEAT = b"\n\n"
MAX_REQUEST_BYTES = 20_000_000
SIGNATURE = b"signed by gemini"
_FINISH_REASONS = {"stop": "STOP", "length": "MAX_TOKENS", "filtered": "SAFETY"}
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
_FIELDS = {"contents", "systemInstruction", "generationConfig", "tools", "toolConfig"}
_MEDIA_TYPES = {
    "image": {"png", "jpeg", "webp", "heic", "heif"},
    "audio": {"wav", "mp3", "mpeg", "aiff", "aac", "ogg", "flac"},
    "video": {"mp4", "mpeg", "quicktime", "avi", "x-flv", "webm", "wmv", "3gpp"},
    "application": {"pdf"},
}


def get_api_key(headers):
    return headers.get("x-goog-api-key")


def build_text_events(tokens):
    return build_events(Reply(tuple(tokens)), {})


def _encode_chunk(parts, token_count, cached_tokens=0, **fields):
    usage = {
        "promptTokenCount": 11,
        "candidatesTokenCount": token_count,
        "totalTokenCount": 11 + token_count,
    }
    usage["cachedContentTokenCount"] = cached_tokens
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **fields}
    return encode_sse_event(
        {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m", "responseId": "r"}
    )


def _build_inline_parts(data, media_type):
    return [{"inlineData": {"mimeType": media_type, "data": b64encode(data).decode()}}]


def build_events(reply, body):
    token_count = len(reply.tokens)
    if reply.ending == "filtered" and not token_count:
        yield encode_sse_event(
            {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "modelVersion": "m"}
        )
        return
    if reply.thought:
        yield _encode_chunk([{"text": reply.thought, "thought": True}], 0)
    for index, token in enumerate(reply.tokens):
        yield _encode_chunk([{"text": token}], index + 1)
    if reply.image:
        yield _encode_chunk(_build_inline_parts(reply.image, "image/png"), token_count)
    for samples in split_in_half(reply.samples) if reply.samples else ():
        yield _encode_chunk(
            _build_inline_parts(samples, "audio/L16;codec=pcm;rate=24000"), token_count
        )
    if reply.calls:
        parts = [{"functionCall": {"name": name, "args": args}} for name, args in reply.calls]
        parts[0]["thoughtSignature"] = b64encode(SIGNATURE).decode()
        yield _encode_chunk(parts, token_count)
    yield _encode_chunk(
        [{"text": ""}], token_count, reply.cached_tokens, finishReason=_FINISH_REASONS[reply.ending]
    )


def build_error_body(status, message):
    status_name = _STATUSES.get(status, "UNAVAILABLE")
    return {"error": {"code": status, "message": message, "status": status_name}}


def encode_error_event(message):
    return encode_sse_event(build_error_body(503, message))


def validate_request(body):
    _check_types(body)
    contents, pending_names = body["contents"], []
    check_rule(
        contents[0]["role"] == contents[-1]["role"] == "user", "must start and end with user"
    )
    for content in contents:
        parts = content["parts"]
        check_rule(parts, "contents.parts must not be empty")
        response_names = [
            part["functionResponse"]["name"] for part in parts if "functionResponse" in part
        ]
        check_rule(
            response_names == pending_names,
            "function response parts must equal function call parts",
        )
        calls = [part for part in parts if "functionCall" in part]
        pending_names = [part["functionCall"]["name"] for part in calls]
        if calls:
            signature = urlsafe_b64decode(calls[0].get("thoughtSignature", ""))
            valid_signatures = (SIGNATURE, b"skip_thought_signature_validator")
            check_rule(
                signature in valid_signatures, "Function call is missing a valid thought_signature"
            )
        for blob in (part["inlineData"] for part in parts if "inlineData" in part):
            kind, _, subtype = (blob.get("mimeType") or blob["mime_type"]).partition("/")
            check_rule(subtype in _MEDIA_TYPES.get(kind, ()), "Unsupported MIME type")


def _check_types(body):
    from google.genai import types
    from pydantic import ValidationError

    check_rule(body.keys() <= _FIELDS, f"Unknown name {body.keys() - _FIELDS}")
    checks = [(types.Content, content) for content in body["contents"]]
    checks += [(types.Tool, tool) for tool in body.get("tools", ())]
    checks.append((types.Content, body.get("systemInstruction", {})))
    checks.append((types.GenerationConfig, body.get("generationConfig", {})))
    checks.append((types.ToolConfig, body.get("toolConfig", {})))
    try:
        for kind, value in checks:
            kind.model_validate_json(json.dumps(value))
    except ValidationError as validation_error:
        raise InvalidRequestError(str(validation_error)) from None
