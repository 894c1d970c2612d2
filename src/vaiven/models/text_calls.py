"""Parses tool calls that a model wrote as text because its server has no parser for them."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from vaiven.models.base import ToolCall, ToolSpec
from vaiven.models.normalization import generate_call_id
from vaiven.models.quoting import QuotingState

OPENING_TAGS = (
    "<tool_call>",  # Hermes, Qwen, GLM, SmolLM3
    "<tool_calls>",
    "<TOOLCALL>",
    "<function_call>",
    "<|tool_call|>",  # Granite
    "<|tool_call_start|>",
    "<|python_tag|>",  # Llama 3
    "[TOOL_CALLS]",  # Mistral
    "<\uff5ctool▁calls▁begin\uff5c>",  # DeepSeek
    "<\uff5ctool▁call▁begin\uff5c>",
    "<|tool_calls_section_begin|>",  # Kimi
    "<|tool_call_begin|>",
)
FENCE = r"```(?:json|xml|python|tool_call|tool_code)?"

_MAX_BLOCKS = 64
_UNNAMED_TOOL = "malformed_tool_call"
_NAME = r"([\w.-]{1,128})"
_TAGS = "|".join(map(re.escape, OPENING_TAGS))
_CLOSING_TAG = re.compile(
    r"</(?:tool_calls?|TOOLCALL|function(?:_call)?)>|<\|(?:/tool_call|eom_id)\|>"
    r"|<\|tool_call(?:s_section)?_end\|>|<\uff5ctool▁calls?▁end\uff5c>"
)
_HEADER = re.compile(
    rf"<function={_NAME}>|function<\uff5ctool▁sep\uff5c>{_NAME}"
    rf"|{_NAME}(?:<\uff5ctool▁sep\uff5c>|(?:\[CALL_ID\]\w+)?\[ARGS\])"
    rf"|(?:functions\.)?{_NAME}:\d+\s*<\|tool_call_argument_begin\|>"
    rf"|{_NAME}(?=\s*(?:<arg_key>|</tool_call>|\{{))"
)
_PARAMETER = re.compile(
    r"\s*(?:<parameter=([^>]+)>\n?(.*?)\n?</parameter>"
    r"|<arg_key>([^<]+)</arg_key>\s*<arg_value>(.*?)</arg_value>)",
    re.DOTALL,
)
_PADDING = re.compile(rf"\s*(?:{FENCE}\s*)?")
_SEPARATOR = re.compile(r"[\s,;]*")
_TRAILER = re.compile(rf"(?:\s*(?:```\s*)?(?:{_CLOSING_TAG.pattern}))*")
_CLOSING_FENCE = re.compile(r"\s*```")
_SENTENCE_CONTINUATION = re.compile(r"[.,;)] +\w")
_REPLY_END = re.compile(r"\s*(?:```\s*)?\Z")
_PYTHON_CALL = re.compile(rf"\[?\s*{_NAME}\(")
_QUOTED_NAME = re.compile(rf"""["']name["']\s*:\s*["']{_NAME}""")
_BLOCK_START = re.compile(
    rf"(?P<fence>{FENCE}\s*)?(?:(?P<tags>(?:(?:{_TAGS})\s*)+|(?=<function=))"
    rf"""|(?=(?:\[\s*)?\{{\s*"(?:name|type|arguments)"|\[\s*[\w.-]{{1,128}}\())"""
)
_decode_json = json.JSONDecoder(strict=False).raw_decode


def split_tool_calls(
    text: str, preceding_text: str, tools: Sequence[ToolSpec], complete: bool
) -> Iterator[str | ToolCall]:
    """The visible text and the calls in `text`, which ends a reply.

    A malformed call is returned too, so that the model gets an error and can repeat it, unless
    `complete` is false: then a length limit truncated it.
    """
    parser = _Parser(text, tools)
    position, search_from, block_count = 0, 0, 0
    quoting, scanned_until = QuotingState(), 0
    quoting.feed(preceding_text)
    while block_count < _MAX_BLOCKS and (block := _BLOCK_START.search(text, search_from)):
        block_count += 1
        start = block.start()
        quoting.feed(text[scanned_until:start])
        scanned_until = start
        if block["fence"] and quoting.in_fence:  # This fence closes a code block.
            search_from = start + 3
            continue
        parsed = None if quoting.is_quoted else parser.parse_block(block, quoting, complete)
        if parsed is None:
            search_from = max(block.end(), start + 1)
            continue
        calls, end = parsed
        yield from filter(None, (text[position:start], *calls))
        position = search_from = scanned_until = end
    if rest := text[position:]:
        # Past `_MAX_BLOCKS` nothing is parsed, so no tag may follow.
        unparsed = re.search(_TAGS, text[search_from:]) if block_count == _MAX_BLOCKS else None
        yield text[position : search_from + unparsed.start()] if unparsed else rest


class _Parser:
    def __init__(self, text: str, tools: Sequence[ToolSpec]) -> None:
        self._text = text
        self._schemas = {tool.name: tool.parameters for tool in tools}

    def parse_block(
        self, block: re.Match[str], quoting: QuotingState, complete: bool
    ) -> tuple[list[ToolCall], int] | None:
        """The block's calls and end offset, or None if it is ordinary text."""
        text, is_tagged = self._text, block["tags"] is not None
        start = _skip_pattern(_PADDING, text, block.end())
        try:
            calls, end = self._parse_calls(start)
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            if not is_tagged or not (parsed := self._parse_malformed(start, complete)):
                return None
            calls, end = parsed
        end = _skip_pattern(_TRAILER, text, end)
        if block["fence"]:
            end = _skip_pattern(_CLOSING_FENCE, text, end)
        is_declared = all(call.name in self._schemas for call in calls)
        ends_reply = bool(_REPLY_END.match(text, end))
        # An example or a quotation must not run, so ambiguous text stays text.
        if not is_tagged:
            is_introduced = quoting.follows_colon or quoting.is_mid_sentence or quoting.in_fence
            is_call = is_declared and ends_reply and not is_introduced
        elif quoting.in_fence or block["fence"]:
            next_block = _BLOCK_START.match(text, _skip_pattern(_SEPARATOR, text, end))
            is_call = is_declared and (ends_reply or bool(next_block))
        else:
            is_in_sentence = quoting.is_mid_sentence and not is_declared
            is_call = not (is_in_sentence or _SENTENCE_CONTINUATION.match(text, end))
        return (calls, end) if is_call else None

    def _parse_calls(self, start: int) -> tuple[list[ToolCall], int]:
        text = self._text
        if header := _HEADER.match(text, start):
            name = _get_header_name(header)
            arguments, end = self._parse_arguments(name, header.end())
            return [_build_call(name, arguments)], end
        if _PYTHON_CALL.match(text, start):
            end = self._find_block_end(start)
            source = text[start:end].rstrip().removesuffix("```").rstrip()
            return _parse_python_calls(source), start + len(source)
        calls: list[ToolCall] = []
        while True:
            value, end = _decode_json(text, start)
            calls += map(_convert_json_call, value if isinstance(value, list) else [value])
            start = _skip_pattern(_SEPARATOR, text, end)
            if not text.startswith("{", start):
                return calls, end

    def _parse_arguments(self, name: str, start: int) -> tuple[Any, int]:
        text = self._text
        if text.startswith("{", json_start := _skip_pattern(_PADDING, text, start)):
            return _decode_json(text, json_start)
        arguments = {}
        while parameter := _PARAMETER.match(text, start):
            key, value = (group for group in parameter.groups() if group is not None)
            arguments[key] = self._convert_value(name, key, value)
            start = parameter.end()
        if _skip_pattern(_TRAILER, text, start) == start:
            raise ValueError("the parameter list has no closing tag")
        return arguments, start

    def _convert_value(self, name: str, key: str, value: str) -> Any:
        """XML formats do not quote strings, so only the schema tells "42" from 42."""
        schema = self._schemas.get(name, {}).get("properties", {}).get(key)
        if _accepts_string(schema):
            return value
        try:
            return json.loads({"True": "true", "False": "false"}.get(value, value))
        except ValueError:
            return value

    def _parse_malformed(self, start: int, complete: bool) -> tuple[list[ToolCall], int] | None:
        """None if the opening tag is only mentioned in prose."""
        text, end = self._text, self._find_block_end(start)
        header = _HEADER.match(text, start) or _PYTHON_CALL.match(text, start)
        if not header and end == len(text) and complete and text[start : start + 1] not in "{[<":
            return None
        header = header or _QUOTED_NAME.search(text, start, end)
        name = _get_header_name(header) if header else _UNNAMED_TOOL
        return [_build_call(name, text[start:end])] if complete else [], end

    def _find_block_end(self, start: int) -> int:
        closing_tag = _CLOSING_TAG.search(self._text, start)
        return closing_tag.start() if closing_tag else len(self._text)


def _accepts_string(schema: Any) -> bool:
    match schema:
        case {"anyOf": list(options)}:
            return any(map(_accepts_string, options))
        case {"type": str(types) | list(types)}:
            return "string" in types
    return False


def _skip_pattern(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _get_header_name(header: re.Match[str]) -> str:
    return next(filter(None, header.groups()))


def _build_call(name: str, arguments: Any) -> ToolCall:
    return ToolCall(generate_call_id(), name, json.dumps(arguments, ensure_ascii=False))


def _convert_json_call(value: Any) -> ToolCall:
    match value:
        case {"function": dict(function)}:
            return _convert_json_call(function)
        case {"name": str(name), "arguments": str(encoded)}:
            return ToolCall(generate_call_id(), name, encoded or "{}")
        case {"name": str(name), "arguments": arguments}:
            return _build_call(name, {} if arguments is None else arguments)
        # With a `description`, it is a tool's definition.
        case {"name": str(name), "parameters": arguments} if "description" not in value:
            return _build_call(name, arguments)
        case {"name": str(name)} if len(value) == 1:
            return _build_call(name, {})
    raise ValueError("the JSON value is not a tool call")


def _parse_python_calls(source: str) -> list[ToolCall]:
    """`[name(key=value), ...]` with literal values. Nothing is evaluated."""
    expression = ast.parse(source, mode="eval").body
    calls = []
    for node in expression.elts if isinstance(expression, ast.List) else [expression]:
        if not isinstance(node, ast.Call) or node.args:
            raise ValueError("the expression is not a call with keyword arguments")
        arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
        calls.append(_build_call(ast.unparse(node.func), arguments))
    return calls
