"""How a reply was produced, for the operator only. The field names are stored."""

from msgspec import Struct

from vaiven.core.events import CallState


class TokenCounts(Struct, omit_defaults=True, kw_only=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


class RequestTrace(TokenCounts):
    model: str
    instructions: str | None = None
    """Absent when it is the same as in the reply's previous request. So is `message`."""
    instructions_digest: str | None = None
    """Replaces long `instructions` in the database."""
    message: list[str] | None = None
    """The user message as the model received it, with a placeholder for each media file."""
    earlier_entries: int = 0
    tools: list[str] = []
    reasoning: list[str] = []
    estimated: bool = False
    """The request was cancelled or cut off before the provider reported its token counts."""


class StepTrace(Struct):
    step: str
    state: CallState


class ReplyTrace(Struct, omit_defaults=True):
    requests: list[RequestTrace] = []
    steps: list[StepTrace] = []
    tool_names: list[str] = []
    """The tools that a custom agent registered."""
    failure: str = ""
    seconds: float | None = None
    first_text_seconds: float | None = None


class ReplySummary(Struct):
    """All that delivery decodes of a reply's `details` column, so it never reads a `ReplyTrace`."""

    requests: list[TokenCounts] = []
    tool_names: list[str] = []
