"""Only whole sentences that name a hidden tool are withheld."""

import pytest

from vaiven.surfaces.channels.hidden_tools import remove_tool_mentions

TOOL_NAMES = ("order-status", "crm_lookup")


@pytest.mark.parametrize(
    "text",
    [
        "See https://shop.example/order-status?id=5 for tracking.",
        "Track it [here](https://shop.example/order-status). Thanks!",
        "Write to order-status@shop.example. Thanks!",
    ],
)
def test_an_address_that_contains_a_tool_name_is_delivered(text):
    assert remove_tool_mentions(text, TOOL_NAMES) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I asked crm_lookup about Dr. Smith. She is free.", "She is free."),
        ("I use tools, e.g. crm_lookup. It is 5.", "It is 5."),
        ("**Done. I used crm_lookup.** It is 5.", "Done. It is 5."),
        ("order-status: https://a.example/order-status", "…: https://a.example/order-status"),
    ],
)
def test_no_fragment_of_a_withheld_sentence_remains(text, expected):
    assert remove_tool_mentions(text, TOOL_NAMES) == expected
