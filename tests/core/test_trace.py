import msgspec

from vaiven.core.trace import ReplySummary, ReplyTrace, TokenCounts

DETAILS_0_1_0 = {
    "steps": [{"step": "agents.support.steps.answer", "state": "failed"}],
    "tool_names": ["lookup"],
    "failure": "models.main: HTTP 500",
    "requests": [
        {"model": "main", "instructions_digest": "ab12", "message": ["Hi"], "input_tokens": 11},
        {"model": "main", "reasoning": ["Hm"], "output_tokens": 2, "estimated": True},
    ],
    "seconds": 1.5,
    "first_text_seconds": 0.0,
}


def test_details_in_the_released_format_round_trip():
    assert msgspec.to_builtins(msgspec.convert(DETAILS_0_1_0, ReplyTrace)) == DETAILS_0_1_0


def test_the_summary_ignores_the_rest_of_the_trace():
    summary = msgspec.convert(DETAILS_0_1_0 | {"steps": "invalid"}, ReplySummary)
    expected_counts = [TokenCounts(input_tokens=11), TokenCounts(output_tokens=2)]
    assert summary == ReplySummary(expected_counts, ["lookup"])
