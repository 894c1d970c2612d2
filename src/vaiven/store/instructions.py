"""Stores long instructions once per conversation. With knowledge, they repeat in every reply."""

from collections.abc import Iterable
from functools import cache
from hashlib import sha256

from msgspec.structs import replace
from sqlalchemy import Connection, select

from vaiven.core.parts import sanitize_text
from vaiven.core.trace import ReplyTrace, RequestTrace
from vaiven.store.database import upsert
from vaiven.store.tables import instructions

_MAX_INLINE_CHARACTERS = 4000


def store_long_instructions(
    connection: Connection, conversation_id: str, trace: ReplyTrace
) -> ReplyTrace:
    """Return a copy of `trace` in which digests replace the long instructions."""

    def store_text(request: RequestTrace) -> RequestTrace:
        if len(text := request.instructions or "") <= _MAX_INLINE_CHARACTERS:
            return request
        digest = sha256(text.encode()).hexdigest()
        row = {"conversation": conversation_id, "digest": digest, "text": sanitize_text(text)}
        connection.execute(upsert(connection, instructions).on_conflict_do_nothing(), row)
        return replace(request, instructions=None, instructions_digest=digest)

    return replace(trace, requests=list(map(store_text, trace.requests)))


def load_long_instructions(
    connection: Connection, conversation_id: str, traces: Iterable[ReplyTrace]
) -> None:
    """Replace the digests in `traces` with their instructions, in place."""

    @cache
    def load_text(digest: str) -> str | None:
        query = select(instructions.c.text).filter_by(conversation=conversation_id, digest=digest)
        text: str | None = connection.scalar(query)
        return text

    for trace in traces:
        for request in trace.requests:
            if digest := request.instructions_digest:
                request.instructions, request.instructions_digest = load_text(digest), None
