"""A conversation's messages, an agent's conversations, and feedback."""

import re
from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from vaiven.core.errors import Refused
from vaiven.core.parts import Message
from vaiven.core.records import ANONYMOUS_PREFIX, USER_PREFIX, build_owner
from vaiven.engine.conversation import Conversation
from vaiven.surfaces.channels.registry import ADAPTERS
from vaiven.surfaces.gptbots import serialization
from vaiven.surfaces.http.request_context import RequestContext, build_invalid_request
from vaiven.surfaces.http.routing import Routes, require_api_key
from vaiven.surfaces.http.signed_urls import UrlSigner

routes = Routes(serialization.build_error_response)

_Milliseconds = Annotated[int, Meta(ge=0, le=2**62)]
_CONVERSATION_TYPES = {
    "api": "API",
    "openai": "API",
    "visitor": "EMBED",
    **{adapter.kind: adapter.gptbots_type for adapter in ADAPTERS},
}
_RATINGS: dict[str, Literal["positive", "negative"]] = {
    "POSITIVE": "positive",
    "NEGATIVE": "negative",
}


class _PageQuery(Struct):
    page: Annotated[int, Meta(ge=1, le=10**7)]
    page_size: Annotated[int, Meta(ge=1, le=100)]

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.page_size


class _MessagesQuery(_PageQuery):
    conversation_id: str


class _ConversationsQuery(_PageQuery):
    conversation_type: str
    start_time: _Milliseconds
    end_time: _Milliseconds
    user_id: str = ""


class _Feedback(Struct):
    answer_id: str
    feedback: Literal["POSITIVE", "NEGATIVE", "CANCELED"]


@routes.add("GET", "/v2/messages", require_api_key)
async def list_messages(context: RequestContext) -> dict[str, Any]:
    query = context.parse_query(_MessagesQuery)
    conversation = await context.get_conversation(query.conversation_id)
    # Fetch one extra message at the start, for the first message's parent.
    extra_count = min(query.offset, 1)
    total, rows = await conversation.list_messages(
        query.offset - extra_count, query.page_size + extra_count
    )
    url_signer = context.get_url_signer(conversation.id)
    message_ids = [
        message.id
        if message.role == "user"
        else serialization.build_answer_id(conversation.id, message.turn)
        for message in rows
    ]
    entries = [
        {
            "message_id": message_id,
            "parent_message_id": parent_id,
            **_serialize_message(message, url_signer),
        }
        for message, message_id, parent_id in zip(
            rows, message_ids, ["", *message_ids], strict=False
        )
    ]
    return {"total": total, "conversation_content": entries[extra_count:]}


@routes.add("GET", "/v1/bot/conversation/page", require_api_key)
async def list_conversations(context: RequestContext) -> dict[str, Any]:
    query, agent = context.parse_query(_ConversationsQuery), context.get_agent().name
    sources = [
        source for source, name in _CONVERSATION_TYPES.items() if name == query.conversation_type
    ]
    total, rows = await context.engine.search.find_by_activity(
        agent,
        (query.start_time / 1000, (query.end_time + 1) / 1000),
        owner=build_owner(query.user_id) if query.user_id else None,
        sources=None if query.conversation_type == "ALL" else sources,
        offset=query.offset,
        limit=query.page_size,
    )
    entries = [
        {
            "conversation_id": conversation_id,
            "user_id": owner.removeprefix(USER_PREFIX) if owner.startswith(USER_PREFIX) else None,
            "anonymous_id": _get_anonymous_id(owner, conversation_id),
            "recent_chat_time": int(updated_at * 1000),
            "subject": title,
            "conversation_type": _CONVERSATION_TYPES.get(source, source.upper()),
            "source_page": None,
            "message_count": message_count,
            "cost_credit": 0.0,
            "bot_id": agent,
            "quality_score": None,
        }
        for conversation_id, owner, source, title, updated_at, message_count in rows
    ]
    return {"total": total, "list": entries}


@routes.add("POST", "/v1/message/feedback", require_api_key)
async def give_feedback(context: RequestContext) -> dict[str, int]:
    body = await context.parse_body(_Feedback)
    conversation, reply = await resolve_answer_id(context, body.answer_id)
    await conversation.rate(reply.id, _RATINGS.get(body.feedback))
    return {"affectCount": 1}


async def resolve_answer_id(
    context: RequestContext, answer_id: str
) -> tuple[Conversation, Message]:
    not_found_error = build_invalid_request("There is no finished reply with this id.")
    if (match := re.fullmatch(r"(\w+)-([0-9]{1,9})", answer_id)) is None:
        raise not_found_error
    try:
        conversation = await context.get_conversation(match[1])
    except Refused as error:
        raise (not_found_error if error.code == "not_found" else error) from None
    if (reply := await conversation.find_reply(int(match[2]))) is None:
        raise not_found_error
    return conversation, reply


def _get_anonymous_id(owner: str, conversation_id: str) -> str:
    """Equal for all of one owner's conversations. A conversation with no owner has its own."""
    if owner.startswith(ANONYMOUS_PREFIX):
        return owner.removeprefix(ANONYMOUS_PREFIX)
    return sha256(owner.encode()).hexdigest()[:24] if owner else conversation_id


def _serialize_message(message: Message, url_signer: UrlSigner) -> dict[str, Any]:
    content: list[dict[str, Any]] = [{"type": "text", "text": message.text}] if message.text else []
    for part in serialization.sign_file_parts(message.parts, url_signer):
        content.append({"type": part.type, part.type: [serialization.serialize_file(part)]})
    return {
        "create_time": int(message.created_at * 1000),
        "role": message.role,
        "content": [{"branch_content": content}],
        **({"feedback": message.feedback.upper()} if message.feedback else {}),
        **({"notices": message.notices} if message.notices else {}),
    }
