"""Serializes errors, events and replies in GPTBots' formats."""

from collections.abc import Iterable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.parts import Audio, FilePart, Notice, Part, list_files
from vaiven.models.base import Usage
from vaiven.surfaces.http.routing import build_json_response, get_error_headers, get_error_status
from vaiven.surfaces.http.signed_urls import UrlSigner
from vaiven.surfaces.http.streaming import encode_frame

COMPONENT = "answer"

_ERROR_CODES = {
    "unauthorized": 40127,
    "forbidden": 40127,
    "not_found": 40356,
    "images_not_accepted": 40364,
    "audio_format": 40325,
    "audio_too_large": 40326,
    "voice_off": 200116,
    "speech_off": 40371,
    "no_voice": 40371,
    "nothing_to_speak": 40371,
    "text_too_long": 20040,
}
_CREDIT_TYPES = ("total", "text_input", "text_output", "audio_input", "audio_output")


def build_answer_id(conversation_id: str, turn: int) -> str:
    """Build an id that is known before the reply starts and is stable across attempts."""
    return f"{conversation_id}-{turn}"


def encode_event(code: int, name: str, data: object, **extra_fields: object) -> bytes:
    return encode_frame({"code": code, "message": name, "data": data, **extra_fields})


def accepts_event_stream(request: Request) -> bool:
    return "text/event-stream" in request.headers.get("accept", "")


def build_error_body(error: Refused | ServiceError) -> dict[str, Any]:
    code = _ERROR_CODES.get(error.code) or (50000 if get_error_status(error) >= 500 else 40000)
    return {"code": code, "message": error.message, "reason": error.code}


def build_error_response(request: Request, error: Refused | ServiceError) -> Response:
    body = build_error_body(error)
    if accepts_event_stream(request):
        return Response(encode_frame(body), 200, {"cache-control": "no-store"}, "text/event-stream")
    # Clients parse an error code only under status 200, and retry on any other.
    status = get_error_status(error)
    preserves_status = status in (401, 403, 409, 429, 500, 503)
    return build_json_response(body, status if preserves_status else 200, get_error_headers(error))


def serialize_usage(usage: Usage) -> dict[str, Any]:
    input_tokens, output_tokens = usage.input_tokens, usage.output_tokens
    return {
        "total_tokens": input_tokens + output_tokens,
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "prompt_tokens_details": {"audio_tokens": 0, "text_tokens": input_tokens},
        "completion_tokens_details": {
            "reasoning_tokens": 0,
            "audio_tokens": 0,
            "text_tokens": output_tokens,
        },
    }


def sign_file_parts(parts: Iterable[Part], url_signer: UrlSigner) -> list[FilePart]:
    return list_files(map(url_signer.sign_part, parts))


def serialize_file(part: FilePart) -> dict[str, Any]:
    stem, _, extension = part.name.rpartition(".")
    name, format_name = (stem, extension) if stem else (part.name, part.format)
    return {"url": part.url, "format": format_name, "name": name, "size": part.size}


def get_transcript(part: Audio, text: str) -> str:
    return text if part.purpose == "speech" else part.transcript or ""


def build_blocking_body(
    conversation_id: str,
    turn: int,
    created_at: float,
    text: str,
    files: Sequence[FilePart],
    notices: Sequence[Notice],
    usage: Usage,
) -> dict[str, Any]:
    content: dict[str, Any] = {"text": text}
    for part in files:
        entry = serialize_file(part)
        if isinstance(part, Audio):
            entry = {"audio": part.url, "transcript": get_transcript(part, text)}
        content.setdefault("document" if part.type == "file" else part.type, []).append(entry)
    return {
        "create_time": int(created_at),
        "conversation_id": conversation_id,
        "message_id": build_answer_id(conversation_id, turn),
        "output": [
            {"from_component_branch": "1", "from_component_name": COMPONENT, "content": content}
        ],
        "usage": {
            "tokens": serialize_usage(usage),
            "credits": {f"{k}_credits": 0.0 for k in _CREDIT_TYPES},
        },
        **({"notices": notices} if notices else {}),
    }
