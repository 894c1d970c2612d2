"""Operator queries: conversation search, and transcripts with operator-only details.

Text is matched in Python, not SQL, so that case and accent folding is the same on both databases
and a message's JSON syntax never matches.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, Row, exists, func, select, tuple_

from vaiven.core.parts import Audio, Part, is_file
from vaiven.core.records import MessageCursor
from vaiven.core.search import (
    SearchCursor,
    SearchFilter,
    SearchResult,
    Transcript,
    format_user_name,
)
from vaiven.core.trace import ReplyTrace
from vaiven.store import calls
from vaiven.store.conversations import find_conversation
from vaiven.store.instructions import load_long_instructions
from vaiven.store.messages import list_messages_before
from vaiven.store.tables import conversations, messages

BATCH_SIZE = 100
BATCHES_PER_PAGE = 20
_EXCERPT_CHARACTERS = 140
_ACCENTS = re.compile("[\u0300-\u036f]")
_FILTER_CONDITIONS = {
    "positive": messages.c.feedback == "positive",
    "negative": messages.c.feedback == "negative",
    "failed": messages.c.status == "failed",
}


def search_conversations(
    connection: Connection,
    agent: str,
    text: str,
    search_filter: SearchFilter,
    after: SearchCursor | None,
    limit: int,
) -> tuple[list[SearchResult], SearchCursor | None]:
    """Return matches, newest first, and the next cursor. A short page may not be the last."""
    search_text, results = _normalize_text(text), list[SearchResult]()
    for _ in range(BATCHES_PER_PAGE):
        batch = _fetch_batch(connection, agent, search_filter, after)
        excerpts = _find_excerpts(connection, batch, search_text) if search_text else {}
        for row in batch:
            if not search_text or row.id in excerpts:
                if len(results) == limit:
                    return _add_message_counts(connection, results), after
                results.append(
                    SearchResult(*row, format_user_name(row.owner), *excerpts.get(row.id, ()))
                )
            after = (row.updated_at, row.id)
        if len(batch) < BATCH_SIZE:
            return _add_message_counts(connection, results), None
    return _add_message_counts(connection, results), after


def load_transcript(
    connection: Connection, conversation_id: str, cursor: MessageCursor, limit: int
) -> Transcript | None:
    if (record := find_conversation(connection, conversation_id)) is None:
        return None
    page, before = list_messages_before(connection, conversation_id, cursor, limit)
    if not page:
        return Transcript(record, [], {}, [], None)
    first_turn, last_turn = page[0].turn, page[-1].turn
    query = select(messages.c.id, messages.c.details).where(
        messages.c.conversation == conversation_id,
        messages.c.role == "assistant",
        messages.c.turn.between(first_turn, last_turn),
    )
    details = {reply_id: trace or ReplyTrace() for reply_id, trace in connection.execute(query)}
    load_long_instructions(connection, conversation_id, details.values())
    page_calls = calls.list_calls(connection, conversation_id, first_turn, last_turn)
    return Transcript(record, page, details, page_calls, before)


def _fetch_batch(
    connection: Connection, agent: str, search_filter: SearchFilter, after: SearchCursor | None
) -> Sequence[Row[str, str, str, str, float]]:
    columns = conversations.c
    query = select(columns.id, columns.title, columns.owner, columns.source, columns.updated_at)
    query = query.where(columns.agent == agent)
    if after:
        query = query.where(tuple_(columns.updated_at, columns.id) < after)
    if search_filter != "all":
        query = query.where(
            exists().where(messages.c.conversation == columns.id, _FILTER_CONDITIONS[search_filter])
        )
    ordered_query = query.order_by(columns.updated_at.desc(), columns.id.desc())
    return connection.execute(ordered_query.limit(BATCH_SIZE)).all()


def _find_excerpts(
    connection: Connection, batch: Sequence[Row[str, str, str, str, float]], search_text: str
) -> dict[str, tuple[str, str | None]]:
    """Map each matching conversation to an excerpt of its first match and that message's key."""
    excerpts: dict[str, tuple[str, str | None]] = {}
    query = select(messages.c.conversation, messages.c.role, messages.c.id, messages.c.parts)
    query = query.where(messages.c.conversation.in_([row.id for row in batch]))
    ordered_query = query.order_by(messages.c.conversation, messages.c.turn, messages.c.position)
    for conversation_id, role, message_id, parts in connection.execute(ordered_query):
        if conversation_id not in excerpts:
            message_text = " ".join(" ".join(_iter_searchable_text(parts)).split())
            if (match_index := _normalize_text(message_text).find(search_text)) >= 0:
                start = max(0, match_index - _EXCERPT_CHARACTERS // 4)
                excerpt = "…" * bool(start) + message_text[start:][:_EXCERPT_CHARACTERS]
                excerpts[conversation_id] = (excerpt, f"{role}:{message_id}")
    name_matches = (
        row.id
        for row in batch
        if search_text == row.id or search_text in _normalize_text(format_user_name(row.owner))
    )
    return dict.fromkeys(name_matches, ("", None)) | excerpts


def _iter_searchable_text(parts: Iterable[Part]) -> Iterable[str]:
    for part in parts:
        if not is_file(part):
            yield part.text
        elif isinstance(part, Audio) and part.purpose != "attachment":
            yield part.transcript or ""
        else:
            yield part.name


def _normalize_text(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
    return " ".join(text.casefold().split())


def _add_message_counts(connection: Connection, results: list[SearchResult]) -> list[SearchResult]:
    counts = [func.count(), *map(func.count().filter, _FILTER_CONDITIONS.values())]
    query = select(messages.c.conversation, *counts).group_by(messages.c.conversation)
    result_ids = [result.id for result in results]
    rows = connection.execute(query.where(messages.c.conversation.in_(result_ids)))
    totals = defaultdict(lambda: [0] * len(counts), {row[0]: list(row[1:]) for row in rows})
    for result in results:
        result.messages, result.positive, result.negative, result.failed = totals[result.id]
    return results
