from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.vendor_servers.connect import join_text
from vaiven.models.thinking import ThinkingFilter


def filter_visible_text(tokens, reasons_first=False, complete=True):
    thinking_filter = ThinkingFilter(reasons_first)
    chunks = [chunk for token in tokens for chunk in thinking_filter.feed(token)]
    return join_text(chunks + thinking_filter.finish(complete))


@pytest.mark.parametrize(
    ("model_output", "reasons_first", "expected"),
    [
        ("\n<think>secret</think>\n\nYes", False, "Yes"),
        ("A <thinking>secret</think></thinking>B <think>x</think>C", False, "A B C"),
        ("Yes<think>never closed</thi", False, "Yes"),
        ("a < b, <<think>x</think>b> and <thin", False, "a < b, <b> and <thin"),
        (
            "Use the `<think>` tag, then `</think>`.",
            False,
            "Use the `<think>` tag, then `</think>`.",
        ),
        ("secret</think>\nYes", True, "Yes"),
        ("<think>secret</think>Yes", True, "Yes"),
        ("No reasoning this time", True, "No reasoning this time"),
    ],
)
@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(split_offsets=st.sets(st.integers(0, 60)))
def test_token_boundaries_do_not_matter(model_output, reasons_first, expected, split_offsets):
    tokens = [model_output[start:end] for start, end in pairwise([0, *sorted(split_offsets), None])]
    assert (
        filter_visible_text(filter(None, tokens), reasons_first)
        == filter_visible_text(model_output, reasons_first)
        == expected
    )


def test_truncated_reasoning_stays_hidden():
    assert filter_visible_text(["still", " thinking"], reasons_first=True, complete=False) == ""


def test_plain_text_is_not_buffered():
    assert ThinkingFilter().feed("Hello") == ["Hello"]
