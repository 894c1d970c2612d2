"""Edits one agent in the text of a settings file, and preserves every other byte."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from vaiven.core.errors import SettingsError
from vaiven.surfaces.console import form


def rewrite_agent(text: str, agent: str, changes: form.FormValues) -> str:
    """Return `text` with `changes` applied to `agent`, which is added if absent."""
    original = tomllib.loads(text)
    expected = deepcopy(original)
    form.apply_changes(expected["agents"].setdefault(agent, {}), changes)
    # TOML has several table syntaxes, and a new header is valid with only some. Parsing each
    # candidate verifies that it holds exactly the expected values.
    for edited_text in _iter_candidate_texts(
        text.replace("\r\n", "\n"), original["agents"], expected["agents"]
    ):
        with suppress(tomllib.TOMLDecodeError):
            if _remove_empty_tables(tomllib.loads(edited_text)) == _remove_empty_tables(expected):
                return edited_text.replace("\n", "\r\n") if "\r\n" in text else edited_text
    raise SettingsError("this change cannot be written into the file's layout; edit it by hand")


def _iter_candidate_texts(
    text: str, original: dict[str, Any], expected: dict[str, Any]
) -> Iterator[str]:
    """Yield edited versions of `text`, the most readable layout first."""
    for header_depth in (2, 0):
        with suppress(TOMLKitError, ValueError):
            document = tomlkit.parse(text)
            _update_table(document["agents"], original, expected, header_depth)
            yield _move_insertions_above_comments(text, edited_text := document.as_string())
            yield edited_text


def _move_insertions_above_comments(original: str, edited: str) -> str:
    """Move inserted lines above the next table's comments; tomlkit puts them below."""
    old_lines, new_lines = original.splitlines(keepends=True), edited.splitlines(keepends=True)
    lines: list[str] = []
    for opcode, _, _, start, end in SequenceMatcher(
        None, old_lines, new_lines, autojunk=False
    ).get_opcodes():
        if opcode != "insert":
            lines += new_lines[start:end]
            continue
        comment_start = len(lines)
        while comment_start and lines[comment_start - 1].lstrip()[:1] in ("", "#"):
            comment_start -= 1
        insert_index = next(
            (index for index in range(comment_start, len(lines)) if not lines[index].strip()),
            comment_start,
        )
        inserted_text = "".join(new_lines[start:end]).strip("\n")
        lines.insert(insert_index, "\n" * inserted_text.startswith("[") + f"{inserted_text}\n")
    return "".join(lines)


def _update_table(
    table: Any, original: dict[str, Any], expected: dict[str, Any], header_depth: int
) -> None:
    """Update `table` to `expected`. New tables below `header_depth` levels are inline."""
    header_depth = 0 if isinstance(table, InlineTable) else header_depth
    for key in original.keys() - expected.keys():
        del table[key]
    for key, value in expected.items():
        if value == original.get(key):
            continue
        if not isinstance(value, dict):
            table[key] = _to_toml_value(value, multiline=header_depth > 0)
        elif key in original:
            _update_table(table[key], original[key], value, max(0, header_depth - 1))
        else:
            new_table = tomlkit.table() if header_depth else tomlkit.inline_table()
            _update_table(new_table, {}, value, max(0, header_depth - 1))
            table[key] = new_table


def _to_toml_value(value: Any, multiline: bool) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if multiline and isinstance(value, str) and "\n" in value:
        return tomlkit.string(value, multiline=True)
    return value


def _remove_empty_tables(table: dict[str, Any]) -> dict[str, Any]:
    """Drop empty tables, as dotted keys do. Only an empty `tts` table is significant."""
    pruned = {
        child_key: _remove_empty_tables(child) if isinstance(child, dict) else child
        for child_key, child in table.items()
    }
    return {key: value for key, value in pruned.items() if value != {} or key == "tts"}
