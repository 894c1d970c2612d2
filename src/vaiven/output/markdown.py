"""The shared Markdown parser, whose tokens the page, the widget and the channels render.

Model output is untrusted, so text that exceeds a parsing budget proportional to its length is
returned as one plain-text paragraph.
"""

from dataclasses import dataclass
from functools import cache
from time import thread_time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode

_BASE_SECONDS = 1
_SECONDS_PER_CHARACTER = 50e-6
_MAX_SECONDS = 8
_STEPS_PER_CHECK = 256
_MAX_BLOCK_DEPTH = 17  # At 20 levels the parser drops text, and a list adds two at once.


class _BudgetExceededError(Exception):
    pass


@dataclass(slots=True)
class _ParseBudget:
    deadline: float
    max_tokens: int
    step_count: int = 0


def _check_budget(state: Any, *_: object) -> bool:
    """Enforce the budget, as a rule that never matches and runs before all other rules."""
    if budget := state.env.get("budget"):
        budget.step_count += 1
        is_expired = budget.step_count % _STEPS_PER_CHECK == 0 and thread_time() > budget.deadline
        if is_expired or len(state.tokens) > budget.max_tokens:
            raise _BudgetExceededError
    return False


def _check_block_budget(state: Any, *_: object) -> bool:
    if state.level > _MAX_BLOCK_DEPTH and "budget" in state.env:
        raise _BudgetExceededError
    return _check_budget(state)


@cache
def get_parser() -> MarkdownIt:
    from vaiven.markdown.parser import build_parser

    parser = build_parser()
    # As an `alt`, it also runs for each row of a table, whose short rows are padded with cells.
    parser.block.ruler.before(
        "table", "budget", _check_block_budget, {"alt": ["blockquote", "paragraph"]}
    )
    parser.inline.ruler.before("text", "budget", _check_budget)
    return parser


def parse_markdown(text: str) -> list[Token]:
    timeout_seconds = min(_BASE_SECONDS + _SECONDS_PER_CHARACTER * len(text), _MAX_SECONDS)
    parser = get_parser()
    try:
        tokens = parser.parse(
            text, {"budget": _ParseBudget(thread_time() + timeout_seconds, 4 * len(text) + 99)}
        )
    except _BudgetExceededError:
        return _build_plain_tokens(text)
    # A long URL in one link definition can be referenced thousands of times.
    url_length = sum(
        len(str(value))
        for token in tokens
        for child in token.children or ()
        for value in child.attrs.values()
    )
    return _build_plain_tokens(text) if url_length > 20 * len(text) else tokens


def parse_tree(text: str) -> SyntaxTreeNode:
    from markdown_it.tree import SyntaxTreeNode

    return SyntaxTreeNode(parse_markdown(text))


def _build_plain_tokens(text: str) -> list[Token]:
    from markdown_it.token import Token

    line_range = [0, text.count("\n") + 1]
    text_token = Token("text", "", 0, content=text)
    return [
        Token("paragraph_open", "p", 1, map=line_range, block=True),
        Token(
            "inline",
            "",
            0,
            map=line_range,
            level=1,
            children=[text_token],
            content=text,
            block=True,
        ),
        Token("paragraph_close", "p", -1, block=True),
    ]
