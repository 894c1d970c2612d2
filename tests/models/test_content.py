"""Tool calls that are written as text, and unopened reasoning, in every chunking."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.vendor_servers.connect import filter_by_type, join_text
from vaiven.models.base import Retraction, ToolCall, ToolSpec
from vaiven.models.content import ContentFilter

SCHEMA = {"properties": {"part": {"type": "string"}, "count": {"type": "integer"}}}
TOOLS = (ToolSpec("stock", "", SCHEMA), ToolSpec("hours", "", {}))
ARGUMENTS = '{"part": "42", "count": 2}'
CALL = f'{{"name": "stock", "arguments": {ARGUMENTS}}}'
STOCK, HOURS = ("stock", json.loads(ARGUMENTS)), ("hours", {})
PARAMETERS = "<parameter=part>\n42\n</parameter>\n<parameter=count>\n2\n</parameter>"
DEEPSEEK = "<|tool▁calls▁begin|><|tool▁call▁begin|>%s<|tool▁call▁end|><|tool▁calls▁end|>"
SPLIT_OFFSETS = st.sets(st.integers(0, 200))
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=15)


def filter_chunks(chunks, tools=TOOLS, complete=True, **options):
    content_filter = ContentFilter(False, tools)
    outputs = [output for chunk in chunks if chunk for output in content_filter.feed(chunk)]
    outputs += content_filter.finish(complete, **options)
    while Retraction() in outputs:
        outputs = outputs[outputs.index(Retraction()) + 1 :]
    return join_text(outputs), [
        (c.name, json.loads(c.arguments)) for c in filter_by_type(ToolCall, outputs)
    ]


def filter_every_chunking(text, split_offsets):
    chunks = [text[start:end] for start, end in pairwise([0, *sorted(split_offsets), None])]
    unsplit_result = filter_chunks([text])
    assert filter_chunks(chunks) == filter_chunks(text) == unsplit_result
    return unsplit_result


@pytest.mark.parametrize(
    ("model_output", "expected_calls"),
    [
        (f"<tool_call>\n{CALL}\n</tool_call>", [STOCK]),
        (f"<tool_call>{CALL}", [STOCK]),
        (
            f'<tool_call>{CALL}</tool_call>\n<tool_call>{{"name":"hours"}}</tool_call>',
            [STOCK, HOURS],
        ),
        (
            f'<tool_call>{{"name": "stock", "arguments": {json.dumps(ARGUMENTS)}}}</tool_call>',
            [STOCK],
        ),
        (f"```xml\n<tool_call>{CALL}</tool_call>\n```", [STOCK]),
        (f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>", [STOCK]),
        (f"<tool_call>\n<function=stock>\n{PARAMETERS}\n</function>\n</tool_call>", [STOCK]),
        ("<function=hours>\n</function>\n</tool_call>", [HOURS]),
        (f"<function=stock>{ARGUMENTS}</function>", [STOCK]),
        (
            "<tool_call>stock\n<arg_key>part</arg_key>\n<arg_value>42</arg_value>"
            "<arg_key>count</arg_key><arg_value>2</arg_value>\n</tool_call>",
            [STOCK],
        ),
        (f"[TOOL_CALLS] [{CALL}]", [STOCK]),
        (f"[TOOL_CALLS]stock[ARGS]{ARGUMENTS}[TOOL_CALLS]hours[ARGS]{{}}", [STOCK, HOURS]),
        (f'<|python_tag|>{{"name": "stock", "parameters": {ARGUMENTS}}}; {CALL}', [STOCK, STOCK]),
        (f"<|tool_call|>[{CALL}]", [STOCK]),
        ("<|tool_call_start|>[stock(part='42', count=2)]<|tool_call_end|>", [STOCK]),
        ('[stock(part="42", count=2), hours()]', [STOCK, HOURS]),
        ((DEEPSEEK % f"stock<|tool▁sep|>{ARGUMENTS}").replace("|", "\uff5c"), [STOCK]),
        (
            (DEEPSEEK % f"function<|tool▁sep|>stock\n```json\n{ARGUMENTS}\n```").replace(
                "|", "\uff5c"
            ),
            [STOCK],
        ),
        (
            "<|tool_calls_section_begin|><|tool_call_begin|>functions.stock:0"
            f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
            [STOCK],
        ),
        (CALL, [STOCK]),
        (f"```json\n{json.dumps(json.loads(CALL), indent=2)}\n```\n", [STOCK]),
        (f'{{"type": "function", "function": {CALL}}}', [STOCK]),
        (
            '<tool_call>{"name": "stock", "arguments": {"part": "</tool_call>"}}</tool_call>',
            [("stock", {"part": "</tool_call>"})],
        ),
        (f"<think><tool_call>{CALL}</tool_call></think>", []),
    ],
)
@SEEDED
@given(
    split_offsets=SPLIT_OFFSETS, prefix=st.sampled_from(["", "One moment.\n", "```\nls [a]\n```\n"])
)
def test_a_call_written_as_text_is_parsed_and_hidden(
    model_output, expected_calls, split_offsets, prefix
):
    text, calls = filter_every_chunking(prefix + model_output, split_offsets)
    assert (text.strip(), calls) == (prefix.strip(), expected_calls)


@pytest.mark.parametrize(
    "model_output",
    [
        "a < b, [1], {x}, `y` and <tool",
        f"Qwen writes `<tool_call>{CALL}</tool_call>`.",
        "The <tool_call> tag starts a call.",
        'Like this:\n```xml\n<tool_call>{"name": "example", "arguments": {}}</tool_call>\n```\n',
        f"You could send\n```json\n{CALL}\n```\nbut I will not.",
        '{"name": "Ana", "arguments": {}}',
        '{"name": "stock", "units": 3}',
        "See [stock(s)](https://shop.example).",
        "```\n</think>\n```\nends the block, as does `</think>`.",
        "DeepSeek ends its reasoning with </think> and then answers.",
        'It writes the "</think>" tag, then answers.',
        "Use `re.sub(r'<think>.*?</think>', '', text)` here.",
        "```python\nif '<think>' in text:\n    text = text.split('</think>')[1]\n```\nDone.",
        "Qwen wraps calls in <tool_call> and </tool_call> tags.",
        "Parse it with `re.findall(r'<tool_call>(.*?)</tool_call>', text)`.",
        "Mistral uses [TOOL_CALLS] [a list] for that.",
        f"For example:\n```xml\n<tool_call>{CALL}</tool_call>\n```\nShall I run it?",
        f"The request would look like this:\n```json\n{CALL}\n```",
        f"You would send {CALL}",
        f'Your file says "<tool_call>{CALL}</tool_call>", which I ignored.',
        f"> <tool_call>{CALL}</tool_call>\n\nThat is what the email says.",
        f"Format: <tool_call>{CALL}</tool_call>. Is that clear?",
    ],
)
@SEEDED
@given(split_offsets=SPLIT_OFFSETS)
def test_text_about_calls_is_unchanged(model_output, split_offsets):
    assert filter_every_chunking(model_output, split_offsets) == (model_output, [])


@pytest.mark.parametrize(
    ("model_output", "expected"),
    [
        ("secret\n</think>\n\nYes", ("Yes", [])),
        ('I will say "Yes"</think>Yes', ("Yes", [])),
        ('I will say "Yes,"</think>Yes', ("Yes", [])),
        ("A stray ` in\nthe secret. </think>Yes", ("Yes", [])),
        (f"Checking: <tool_call>{CALL}</tool_call>", ("Checking: ", [STOCK])),
        (f"```xml\n<tool_call>{CALL}</tool_call>\n```\n" * 2, ("\n\n", [STOCK, STOCK])),
        ("secret</thinking>Yes", ("Yes", [])),
        (f"Maybe <tool_call>{CALL}</tool_call>? No.</think>Yes", ("Yes", [])),
        (f"secret</think><tool_call>{CALL}</tool_call>", ("", [STOCK])),
        ("<think>secret</think>Yes</think>!", ("Yes!", [])),
        (f"A <tool_call>{CALL}</tool_call>B", ("A B", [STOCK])),
    ],
)
@SEEDED
@given(split_offsets=SPLIT_OFFSETS)
def test_only_the_answer_remains(model_output, expected, split_offsets):
    assert filter_every_chunking(model_output, split_offsets) == expected


@pytest.mark.parametrize(
    "model_output",
    [
        '<tool_call>{"name": "stock", "arguments": {"part": </tool_call>',
        "<tool_call>{'name': 'stock', 'arguments': {",
        "<tool_call><function=stock><parameter=part>4",
        "<tool_call>stock(__import__('os'))</tool_call>",
        '<tool_call>{"name": "stock", "arguments": ' + "[" * 100_000,
    ],
    ids=range(5),
)
def test_a_malformed_call_is_hidden_and_has_no_usable_arguments(model_output):
    text, [(name, arguments)] = filter_chunks([model_output])
    assert (text, name, type(arguments)) == ("", "stock", str)
    assert filter_chunks([model_output], complete=False) == ("", [])


def test_a_call_that_the_server_also_parsed_is_not_repeated():
    assert filter_chunks([f"<tool_call>{CALL}</tool_call>"], has_native_calls=True) == ("", [])


def test_calls_past_the_limit_are_hidden():
    text, calls = filter_chunks([f"<tool_call>{CALL}</tool_call>"] * 5000)
    assert (text, calls) == ("", [STOCK] * 64)


@pytest.mark.parametrize("text", ["Hello", "[1] and {a}", '```json\n{"name": "Ana"', "<b>"])
def test_ordinary_text_is_not_buffered(text):
    assert ContentFilter(False, TOOLS).feed(text) == [text]
