"""Finds conversations, and loads their transcripts for the operator."""

from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from dataclasses import dataclass

from vaiven.core.records import END_CURSOR, MatchCandidate, MessageCursor
from vaiven.core.search import (
    ConversationListing,
    SearchCursor,
    SearchFilter,
    SearchResult,
    Transcript,
)
from vaiven.store import conversations, history_overrides, search
from vaiven.store.database import Database

_NO_LIMIT = 2**31 - 2


@dataclass(frozen=True, slots=True)
class ConversationSearch:
    _database: Database

    async def find_by_text(
        self, agent: str, text: str, only: SearchFilter, after: SearchCursor | None, limit: int
    ) -> tuple[list[SearchResult], SearchCursor | None]:
        """Return matches, newest first, and the next cursor. A short page may not be the last."""
        return await self._database.scan(
            search.search_conversations, agent, text, only, after, limit
        )

    async def find_by_activity(
        self,
        agent: str,
        activity_range: tuple[float, float],
        *,
        owner: str | None,
        sources: Collection[str] | None,
        offset: int,
        limit: int,
    ) -> tuple[int, list[ConversationListing]]:
        """Return the total count and a page, most recently active first."""
        return await self._database.scan(
            conversations.get_conversation_page,
            agent,
            owner,
            sources,
            activity_range,
            offset,
            limit,
        )

    async def find_by_fingerprint(self, fingerprint: str, limit: int) -> Sequence[MatchCandidate]:
        """Return the idle conversations whose latest message was sent with `fingerprint`."""
        return await self._database.read(history_overrides.find_by_fingerprint, fingerprint, limit)

    async def load_transcript(
        self, conversation_id: str, before: MessageCursor, limit: int
    ) -> Transcript:
        scan = self._database.scan
        if (
            transcript := await scan(search.load_transcript, conversation_id, before, limit)
        ) is None:
            raise conversations.build_not_found_error()
        return transcript

    async def iter_transcripts(self, conversation_ids: Iterable[str]) -> AsyncIterator[Transcript]:
        """Yield complete transcripts, skipping the conversations that were deleted meanwhile."""
        scan = self._database.scan
        for conversation_id in conversation_ids:
            if transcript := await scan(
                search.load_transcript, conversation_id, END_CURSOR, _NO_LIMIT
            ):
                yield transcript
