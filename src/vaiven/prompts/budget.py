"""Counts the tokens of a prompt's parts, and allocates a budget among them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from vaiven.attachments.resolver import (
    ExtractedFile,
    format_attachment,
)
from vaiven.prompts.history import HistoryTurn
from vaiven.retrieval.passages import estimate_tokens

ENTRY_TOKENS = 8
_NAME_TOKENS = 12
MIN_EXCERPT_TOKENS = 60


@dataclass(frozen=True, slots=True)
class TokenRequest:
    tokens: int
    weight: int


def allocate_tokens(requests: Mapping[Hashable, TokenRequest], budget: int) -> dict[Hashable, int]:
    """Grant requests below their weighted share in full; split the remainder by weight."""
    remaining_weight = sum(request.weight for request in requests.values())
    budget = max(budget, 0)
    allocations = {}
    for key, request in sorted(requests.items(), key=lambda item: item[1].tokens / item[1].weight):
        allocations[key] = min(request.tokens, budget * request.weight // remaining_weight)
        budget -= allocations[key]
        remaining_weight -= request.weight
    return allocations


def format_transcript(turn: HistoryTurn, caller: str) -> str:
    tool_lines = [
        f"Tool {c.tool} {c.arguments}: {c.result}" for c in turn.calls if c.caller == caller
    ]
    user_lines = [f"User: {turn.question}"] if turn.user_messages else []
    return "\n".join([*user_lines, *tool_lines, f"Assistant: {turn.answer}{turn.status_note}"])


def count_recent_turn_tokens(turns: list[HistoryTurn], caller: str, budget: int) -> list[int]:
    """Return the token counts of `turns`, newest first, until they exceed `budget`."""
    turn_token_counts = []
    for turn in reversed(turns):
        turn_token_counts.append(_count_turn_tokens(turn, caller))
        if (budget := budget - turn_token_counts[-1]) < 0:
            break
    return turn_token_counts


def _count_turn_tokens(turn: HistoryTurn, caller: str) -> int:
    framing = ENTRY_TOKENS * (1 + 3 * len(turn.calls))
    return estimate_tokens(format_transcript(turn, caller)) + framing + count_file_name_tokens(turn)


def count_file_name_tokens(turn: HistoryTurn) -> int:
    return sum(_NAME_TOKENS + estimate_tokens(part.name) for part in turn.files)


def count_min_tokens(file: ExtractedFile) -> int:
    """Return the tokens for the tag of `file` and a minimal excerpt."""
    tag = format_attachment(file, "", is_shortened=file.tokens > MIN_EXCERPT_TOKENS)
    return estimate_tokens(tag) + min(file.tokens, MIN_EXCERPT_TOKENS)


def build_token_request(file: ExtractedFile, weight: int) -> TokenRequest:
    return TokenRequest(max(file.tokens - MIN_EXCERPT_TOKENS, 0), weight)
