"""Converts history to Pydantic AI messages, and its tool calls to `ToolCall`s.

A call's `replay` holds its signature. The first call of a round also holds the preceding reasoning.
Vendors bind reasoning to the whole prefix, so it is replayed only while that is unchanged: a merge
or a truncated history makes it stale.
"""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import messages as ai

from vaiven.models.base import (
    AssistantEntry,
    Entry,
    Media,
    Prompt,
    ToolCall,
    ToolRound,
    UserEntry,
    VolatileText,
)
from vaiven.models.normalization import (
    decode_replay,
    encode_replay,
    is_json_object,
    normalize_entries,
)

_THINKING_FIELDS = ("content", "id", "signature", "provider_details")


def build_messages(prompt: Prompt, vendor: str, author: str, cache: bool) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    request_parts: list[ai.ModelRequestPart] = []
    entries = normalize_entries(prompt)
    for entry_index, entry in enumerate(entries):
        if isinstance(entry, UserEntry):
            content: list[ai.UserContent] = [_convert_content(item) for item in entry.content]
            volatile = (i for i, item in enumerate(entry.content) if isinstance(item, VolatileText))
            # A cache is read only at a breakpoint that an earlier request wrote.
            if cache and (index := next(volatile, None)) is not None and (index or entry_index):
                content.insert(index, ai.CachePoint())
            request_parts.append(ai.UserPromptPart(content))
            continue
        messages.append(ai.ModelRequest(request_parts))
        if isinstance(entry, AssistantEntry):
            text_part = _build_text_part(entry.text, "final_answer", vendor)
            messages.append(ai.ModelResponse([text_part]))
            request_parts = []
            continue
        reasoning_replay = decode_replay(author, entry.results[0][0]).get("lead", {})
        if reasoning_replay and reasoning_replay["after"] != _hash_prefix(
            prompt, entries[:entry_index]
        ):
            reasoning_replay = {}
        parts = list(_build_round_parts(entry, reasoning_replay, vendor, author))
        messages.append(ai.ModelResponse(parts, provider_name=vendor))
        request_parts = [
            ai.ToolReturnPart(call.name, result, call.id) for call, result in entry.results
        ]
    messages.append(ai.ModelRequest(request_parts, instructions=prompt.instructions or None))
    return messages


def extract_tool_calls(
    parts: Sequence[ai.ModelResponsePart],
    prompt: Prompt,
    author: str,
    is_truncated: bool,
    commentary: str,
) -> Iterator[ToolCall]:
    """Yield the calls in `parts`. If `is_truncated`, skip those with incomplete arguments."""
    calls = [part for part in parts if isinstance(part, ai.ToolCallPart)]
    for part in calls:
        arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
        if is_truncated and not (part.args and is_json_object(arguments)):
            continue
        replay_data: dict[str, Any] = (
            {"details": part.provider_details} if part.provider_details else {}
        )
        if part is calls[0] and (reasoning_replay := _build_reasoning_replay(parts, prompt)):
            replay_data["lead"] = reasoning_replay
        if part is calls[0] and commentary:
            replay_data["commentary"] = commentary
        yield ToolCall(
            part.tool_call_id, part.tool_name, arguments or "{}", encode_replay(author, replay_data)
        )


def _build_reasoning_replay(
    parts: Sequence[ai.ModelResponsePart], prompt: Prompt
) -> dict[str, Any]:
    thinking = [part for part in parts if isinstance(part, ai.ThinkingPart)]
    if not any(part.signature for part in thinking):
        return {}
    return {
        "after": _hash_prefix(prompt, normalize_entries(prompt)),
        "thinking": [{name: getattr(part, name) for name in _THINKING_FIELDS} for part in thinking],
        # OpenAI takes a reasoning item only with the ids of the items that followed it.
        "text_id": next((part.id for part in parts if isinstance(part, ai.TextPart)), None),
        "item_ids": {p.tool_call_id: p.id for p in parts if isinstance(p, ai.ToolCallPart)},
    }


def _build_round_parts(
    entry: ToolRound, reasoning_replay: dict[str, Any], vendor: str, author: str
) -> Iterator[ai.ModelResponsePart]:
    for thinking_fields in reasoning_replay.get("thinking", ()):
        yield ai.ThinkingPart(**thinking_fields, provider_name=vendor)
    text_id = reasoning_replay.get("text_id")
    if commentary := decode_replay(author, entry.results[0][0]).get("commentary"):
        yield _build_text_part(commentary, "commentary", vendor, text_id)
        text_id = None
    if entry.text.strip():
        yield ai.TextPart(entry.text, id=text_id, provider_name=vendor)
    for call, _ in entry.results:
        yield ai.ToolCallPart(
            call.name,
            call.arguments,
            call.id,
            id=reasoning_replay.get("item_ids", {}).get(call.id),
            provider_name=vendor,
            provider_details=decode_replay(author, call).get("details"),
        )


def _build_text_part(text: str, phase: str, vendor: str, item_id: str | None = None) -> ai.TextPart:
    if vendor != "openai":
        return ai.TextPart(text)
    return ai.TextPart(text, id=item_id, provider_name=vendor, provider_details={"phase": phase})


def _convert_content(item: str | Media) -> str | ai.BinaryContent:
    if isinstance(item, str):
        return str(item)
    return ai.BinaryContent(item.data, media_type=item.format.media_type)


def _hash_prefix(prompt: Prompt, entries: list[Entry]) -> str:
    checksums = [
        zlib.crc32(item.data)
        for entry in entries
        if isinstance(entry, UserEntry)
        for item in entry.content
        if isinstance(item, Media)
    ]
    serialized = repr((prompt.instructions, prompt.tools, entries, checksums))
    return hashlib.sha256(serialized.encode()).hexdigest()[:24]
