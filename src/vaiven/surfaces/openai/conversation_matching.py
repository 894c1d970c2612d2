"""Starts a turn for each request, in the conversation of its previous request.

The protocol has no conversation id, and resends the whole history. Reusing the conversation means
that the history and its files are stored and extracted once. An agent may key its own memory on the
conversation's id, so a conversation continues only when the request identifies it.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from vaiven.core.errors import Refused
from vaiven.core.parts import join_text_parts, sanitize_text
from vaiven.core.records import HistoryOverride, MatchCandidate
from vaiven.engine.admission import SendOptions
from vaiven.engine.conversation import Accepted, Conversation
from vaiven.surfaces.compat.messages import (
    RequestMessage,
    import_history,
    split_history,
    upload_message_files,
)
from vaiven.surfaces.compat.reply_stream import remove_file_links
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.openai.request import ChatRequest

_MAX_CANDIDATES = 50
_USER_MATCH_MESSAGES = 3
"""With a `user`, only the last messages must match, as clients drop their oldest ones."""


@dataclass(frozen=True, slots=True)
class _Fingerprints:
    request: str
    previous_request: str
    """Of the request without its last reply and its last message."""


async def start_turn(
    context: RequestContext, request: ChatRequest
) -> tuple[Conversation, Accepted]:
    instructions, request_messages = request.to_request_messages()
    history, latest_message = split_history(request_messages)
    agent, user = context.get_agent(), request.user or request.safety_identifier
    if len(instructions) > (limit := agent.limits.text_characters):
        raise Refused("text_too_long", f"The system messages are over {limit:,} characters.")
    has_files = any(message.files for message in request_messages)
    # Variables are stored per conversation, so different values need a new one.
    scope = (agent.name, user, sorted((request.metadata or {}).items()))
    inputs = (
        (scope, request_messages, _USER_MATCH_MESSAGES)
        if user
        else ((*scope, instructions), request_messages, None)
    )
    fingerprints = (
        await asyncio.to_thread(_compute_fingerprints, *inputs)
        if has_files
        else _compute_fingerprints(*inputs)
    )

    async def send_message(
        conversation: Conversation, after_turn: int | None = None
    ) -> tuple[Conversation, Accepted]:
        uploaded_files = await upload_message_files(conversation, latest_message)
        history_messages = await import_history(conversation, history)
        return conversation, await conversation.send(
            latest_message.text,
            files=uploaded_files.files,
            voice=uploaded_files.voice,
            options=SendOptions(
                history_override=HistoryOverride(
                    history_messages, sanitize_text(instructions), spoken=False
                ),
                fingerprint=fingerprints.request,
                exclusive=True,
                after_turn=after_turn,
            ),
        )

    if history and (
        match := await _find_conversation(context, request_messages, fingerprints, bool(user))
    ):
        try:
            return await send_message(
                await context.engine.conversation(match.conversation_id), match.turn
            )
        except Refused as error:
            if error.code not in ("reply_in_progress", "conflict", "not_found"):
                raise
    conversation = await context.engine.create_conversation(
        agent.name,
        user=user,
        variables=request.metadata,
        source="openai",
        defer_insert=not has_files,
    )
    try:
        return await send_message(conversation)
    except Refused:
        if has_files:
            await conversation.delete()
        raise


async def _find_conversation(
    context: RequestContext,
    request_messages: Sequence[RequestMessage],
    fingerprints: _Fingerprints,
    has_user: bool,
) -> MatchCandidate | None:
    find_candidates = context.engine.search.find_by_fingerprint
    candidates: Sequence[MatchCandidate] = ()
    matches: Sequence[MatchCandidate] = ()
    if len(request_messages) > 2 and request_messages[-2].role == "assistant":
        candidates = await find_candidates(fingerprints.previous_request, _MAX_CANDIDATES)
        reply = _normalize_reply(request_messages[-2].text)
        matches = [
            match for match in candidates if _normalize_reply(join_text_parts(match.reply)) == reply
        ]
    # A repeated request asks for another answer. Text alone could be another user's equal request.
    if not matches and (has_user or any(message.files for message in request_messages)):
        matches = candidates = await find_candidates(fingerprints.request, _MAX_CANDIDATES)
    is_ambiguous = len(matches) > 1 or len(candidates) == _MAX_CANDIDATES
    return matches[0] if matches and (has_user or not is_ambiguous) else None


def _normalize_reply(text: str) -> str:
    return "".join(remove_file_links(text).split())


def _compute_fingerprints(
    scope: object, messages: Sequence[RequestMessage], max_messages: int | None
) -> _Fingerprints:
    window = max_messages or len(messages)
    message_keys = [
        (
            message.role,
            message.text,
            [(file.name, file.url, _compute_digest(file.data)) for file in message.files],
        )
        for message in messages[-window - 2 :]
    ]
    return _Fingerprints(
        _compute_digest([scope, message_keys[-window:]]),
        _compute_digest([scope, message_keys[:-2][-window:]]),
    )


def _compute_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]
