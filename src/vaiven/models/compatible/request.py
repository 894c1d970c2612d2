"""Encodes a prompt as the body of a Chat Completions request."""

import re
from base64 import b64encode
from dataclasses import replace
from enum import Enum
from typing import Any

import msgspec

from vaiven.core.settings.models import ModelSettings
from vaiven.models.base import AssistantEntry, Entry, Media, Prompt, ToolRound, UserEntry
from vaiven.models.compatible.reasoning import REASONING_FIELDS
from vaiven.models.normalization import decode_replay, normalize_entries, shorten_call_id

type Json = dict[str, Any]


class Quirk(Enum):
    """A workaround for a strict server or template; the value matches its error message."""

    NO_USAGE = r"stream_options|include_usage"
    MAX_COMPLETION_TOKENS = r"max_completion_tokens'? instead"
    NO_SYSTEM_ROLE = r"system (role|messages?|prompts?) .{0,12}not|roles must alternate"
    ASSISTANT_AFTER_TOOLS = r"role '?user'? after role '?tool|roles must alternate"
    SHORT_CALL_IDS = r"tool call id.{0,120}length (of )?9"
    REASONING_REQUIRED = (
        r"reasoning_content.{0,60}(passed back|is missing)|missing .?reasoning_content"
    )
    NO_REASONING = r"reasoning\w*.{0,60}(unsupported|not permitted)|(unknown|extra).{0,60}reasoning"
    STALE_SIGNATURE = r"(invalid|corrupted).{0,30}signature|encrypted content"
    """It applies to one request: the signatures in other conversations may be valid."""


def detect_quirks(error_text: str) -> frozenset[Quirk]:
    return frozenset(quirk for quirk in Quirk if re.search(quirk.value, error_text))


def get_replay_author(settings: ModelSettings) -> str:
    return f"chat:{settings.name}"


def encode_request(
    prompt: Prompt, settings: ModelSettings, server: str | None, quirks: frozenset[Quirk]
) -> bytes:
    body: Json = {
        "model": settings.name,
        "messages": _build_messages(prompt, settings, server, quirks),
        "stream": True,
    }
    if Quirk.NO_USAGE not in quirks:
        body["stream_options"] = {"include_usage": True}
    if settings.temperature is not None:
        body["temperature"] = settings.temperature
    if settings.max_output_tokens:
        uses_completion_tokens = (
            Quirk.MAX_COMPLETION_TOKENS in quirks or settings.provider == "openai"
        )
        body["max_completion_tokens" if uses_completion_tokens else "max_tokens"] = (
            settings.max_output_tokens
        )
    if settings.produces:
        body["modalities"] = ["text", *settings.produces]
    if "audio" in settings.produces:
        body["audio"] = {"voice": settings.voice or "alloy", "format": "pcm16"}
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        if not prompt.may_call_tools:
            body["tool_choice"] = "none"
    return msgspec.json.encode(body)


def _build_messages(
    prompt: Prompt, settings: ModelSettings, server: str | None, quirks: frozenset[Quirk]
) -> list[Json]:
    messages: list[Json] = []
    if prompt.instructions and Quirk.NO_SYSTEM_ROLE in quirks:
        prompt = replace(prompt, entries=(UserEntry((prompt.instructions,)), *prompt.entries))
    elif prompt.instructions:
        messages.append({"role": "system", "content": prompt.instructions})
    previous: Entry | None = None
    for entry in normalize_entries(prompt):
        match entry:
            case UserEntry(content):
                if isinstance(previous, ToolRound) and Quirk.ASSISTANT_AFTER_TOOLS in quirks:
                    messages.append({"role": "assistant", "content": "…"})
                messages.append({"role": "user", "content": _build_content(content, server)})
            case AssistantEntry(text):
                messages.append({"role": "assistant", "content": text})
            case ToolRound():
                messages += _build_round_messages(
                    entry, get_replay_author(settings), Quirk.SHORT_CALL_IDS in quirks
                )
        previous = entry
    for message in (message for message in messages if message["role"] == "assistant"):
        if quirks & {Quirk.NO_REASONING, Quirk.STALE_SIGNATURE}:
            for field_name in REASONING_FIELDS:
                message.pop(field_name, None)
        if Quirk.REASONING_REQUIRED in quirks:
            message.setdefault("reasoning_content", "")
    return messages


def _build_round_messages(entry: ToolRound, author: str, short_ids: bool) -> list[Json]:
    assistant_message: Json = {"role": "assistant", "content": entry.text, "tool_calls": []}
    tool_messages = []
    for call, result in entry.results:
        call_id = shorten_call_id(call.id) if short_ids else call.id
        replay_data = decode_replay(author, call)
        function = {"name": call.name, "arguments": call.arguments}
        assistant_message["tool_calls"].append(
            {"id": call_id, "type": "function", "function": function, **replay_data.get("call", {})}
        )
        assistant_message.update(replay_data.get("message", {}))
        tool_messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return [assistant_message, *tool_messages]


def _build_content(content: tuple[str | Media, ...], server: str | None) -> str | list[Json]:
    texts = [item for item in content if isinstance(item, str)]
    if len(texts) == len(content):
        # The templates of text-only models cannot take a list.
        return "\n\n".join(texts)
    return [
        {"type": "text", "text": item} if isinstance(item, str) else _build_media_part(item, server)
        for item in content
    ]


def _build_media_part(media: Media, server: str | None) -> Json:
    data = b64encode(media.data).decode()
    file_type = media.format.type
    if file_type == "audio":
        return {"type": "input_audio", "input_audio": {"data": data, "format": media.format.name}}
    if file_type == "video" and server == "llama.cpp":
        return {"type": "input_video", "input_video": {"data": data}}
    url = f"data:{media.format.media_type};base64,{data}"
    if file_type in ("image", "video"):
        return {"type": f"{file_type}_url", f"{file_type}_url": {"url": url}}
    return {"type": "file", "file": {"filename": media.name, "file_data": url}}
