"""Block rules that preserve leading operators, list numbers and surplus table cells."""

import re
from itertools import pairwise

from markdown_it import rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine

from vaiven.markdown.tex import DISPLAY_DELIMITERS

_CURRENCY = "$¢£¥\u20a0-\u20c0"
_LEADING_OPERATOR = re.compile(
    # A list number, a year or a compound such as `30-day` starts a sentence.
    r"(?:>=|(?:> ?|\+ +)(?!\d+[.)] |(?:19|20)\d\d [a-z]{3}|\d+-[a-z])"
    rf"[-−(]*(?:[A-Z]{{0,2}}[{_CURRENCY}])?\.?\d)"
)
_ARITHMETIC = re.compile(rf"[-+−*×x/÷=^%().,\d\s{_CURRENCY}]+")
_FIRST_OPERAND = re.compile(rf"(?!\d+[.)] )[-−(]*[{_CURRENCY}]?\d")
_OPERATOR_LINE = re.compile(r"[-+*] +\S")
_CODE_SPAN = re.compile(r"(?<!`)(`++)[^`]++\1(?!`)")
_UNESCAPED_PIPE = re.compile(r"(?<!\\)\|")
_LONE_NUMBER = re.compile(r"\d+[.)]\s*")


def starts_with_operator(line: str) -> bool:
    """Detect a comparison (`> 5 kg`) or addition (`+ $5`), which is not a quote or list item."""
    return _LEADING_OPERATOR.match(line) is not None


def is_arithmetic(line: str) -> bool:
    return _ARITHMETIC.fullmatch(line) is not None


def starts_calculation(line: str) -> bool:
    """Return whether `line` is a first operand, after which `- 3` is a subtraction."""
    return _FIRST_OPERAND.match(line) is not None and is_arithmetic(line)


def parse_blockquote(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    return rules_block.blockquote(state, start_line, end_line, True) and (
        not starts_with_operator(getLine(state, start_line))
        and (silent or rules_block.blockquote(state, start_line, end_line, False))
    )


def parse_list(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse a list, adding a `value` attribute to each item whose number is not consecutive."""
    line, first_index, level = getLine(state, start_line), len(state.tokens), state.level
    is_lone_number = _LONE_NUMBER.fullmatch(line) and (
        start_line + 1 >= end_line or state.sCount[start_line + 1] <= state.sCount[start_line]
    )
    if is_lone_number or starts_with_operator(line):
        return False
    if not rules_block.list_block(state, start_line, end_line, silent):
        return False
    items = (
        token
        for token in state.tokens[first_index:]
        if token.type == "list_item_open" and token.level == level + 1 and token.info
    )
    for previous, item in pairwise(items):
        is_automatic = previous.info == item.info == "1"
        if int(item.info) != int(previous.info) + 1 and not is_automatic:
            item.attrs["value"] = int(item.info)
    return True


def parse_table(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse a table, joining to the last cell the surplus cells that the standard rule drops."""
    first_index = len(state.tokens)
    if not rules_block.table(state, start_line, end_line, silent):
        return False
    cells = []
    for token in state.tokens[first_index:]:
        if token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and cells[-1].map:
            row = getLine(state, cells[-1].map[0]).strip().removeprefix("|")
            contents = _split_row(row, len(cells))
            for cell, content in zip(cells, contents, strict=False):
                cell.content = content.strip()
            surplus = "|".join(contents[len(cells) - 1 :])
            cells[-1].content = surplus.rstrip("| ").strip() or cells[-1].content
            cells = []
    return True


def _split_row(row: str, column_count: int) -> list[str]:
    """Split `row` at pipes, except those in code spans if at least `column_count` cells remain."""
    escaped_row = _CODE_SPAN.sub(lambda span: _UNESCAPED_PIPE.sub(r"\\|", span[0]), row)
    contents = escapedSplit(escaped_row)
    cell_count = len(contents) - (not contents[-1])
    return contents if cell_count >= column_count else escapedSplit(row)


def parse_calculation(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Parse display math or a column of operands as one paragraph, with no nested blocks."""
    first_line = getLine(state, start_line).strip()
    closer = DISPLAY_DELIMITERS.get(first_line)
    if state.is_code_block(start_line) or not (closer or starts_calculation(first_line)):
        return False
    if not closer and not (
        start_line + 1 < end_line and _OPERATOR_LINE.match(getLine(state, start_line + 1))
    ):
        return False
    lines = [first_line]
    for index in range(start_line + 1, end_line):
        line = getLine(state, index).strip()
        if not line or state.sCount[index] < state.blkIndent or not (closer or is_arithmetic(line)):
            break
        lines.append(line)
        if silent or (closer and closer in line):
            break
    if len(lines) == 1:
        return False
    if not silent:
        state.line = start_line + len(lines)
        state.push("paragraph_open", "p", 1).map = [start_line, state.line]
        content = state.push("inline", "", 0)
        content.content, content.children = "\n".join(lines), []
        content.map = [start_line, state.line]
        state.push("paragraph_close", "p", -1)
    return True
