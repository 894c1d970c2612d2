"""Records a reply's model requests in its trace."""

from collections.abc import Iterator, Sequence

from vaiven.core.parts import sanitize_text
from vaiven.core.tokens import estimate_tokens
from vaiven.core.trace import RequestTrace, TokenCounts
from vaiven.models.base import Media, Prompt, Reasoning, ToolRound, Usage, UserEntry


def record_chunk(request: RequestTrace, chunk: Reasoning | Usage) -> None:
    if isinstance(chunk, Reasoning):
        request.reasoning.append(sanitize_text(chunk.text))
    else:
        request.input_tokens, request.output_tokens = chunk.input_tokens, chunk.output_tokens
        request.cached_tokens = chunk.cached_tokens


def estimate_usage(request: RequestTrace, prompt: Prompt, output_text: str) -> None:
    """Estimate the token counts, unless the provider reported them. Media is not counted."""
    if not (request.input_tokens or request.output_tokens):
        request.input_tokens = estimate_tokens("".join(_list_texts(prompt)))
        request.output_tokens = estimate_tokens("".join((*request.reasoning, output_text)))
        request.estimated = True


def record_request(requests: list[RequestTrace], model: str, prompt: Prompt) -> RequestTrace:
    index, user_entry = next(
        (index, entry)
        for index, entry in reversed(list(enumerate(prompt.entries)))
        if isinstance(entry, UserEntry)
    )
    request = RequestTrace(model, earlier_entries=index, tools=[tool.name for tool in prompt.tools])
    for name, value in (
        ("instructions", _describe_content(prompt.instructions)),
        ("message", [_describe_content(item) for item in user_entry.content]),
    ):
        previous_values = (getattr(earlier_request, name) for earlier_request in reversed(requests))
        if value != next(
            (previous_value for previous_value in previous_values if previous_value is not None),
            None,
        ):
            setattr(request, name, value)
    requests.append(request)
    return request


def sum_token_usage(requests: Sequence[TokenCounts]) -> Usage:
    return Usage(
        sum(request.input_tokens for request in requests),
        sum(request.output_tokens for request in requests),
        sum(request.cached_tokens for request in requests),
    )


def _list_texts(prompt: Prompt) -> Iterator[str]:
    yield prompt.instructions
    yield from (f"{tool.description}{tool.parameters}" for tool in prompt.tools)
    for entry in prompt.entries:
        if isinstance(entry, UserEntry):
            yield from (item for item in entry.content if isinstance(item, str))
            continue
        yield entry.text
        if isinstance(entry, ToolRound):
            yield from (call.arguments + result for call, result in entry.results)


def _describe_content(item: str | Media) -> str:
    if isinstance(item, Media):
        return f"[{item.format.media_type}, {len(item.data):,} bytes]"
    return str(item)
