"""Generates docs/settings.md from the settings classes: `python -m tests.docs.settings_page`."""

import json
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from tests.support.requirements import ROOT
from vaiven.core.settings.base import SettingsTable
from vaiven.core.settings.root import Settings

PAGE_PATH = ROOT / "docs" / "settings.md"
PAGE_HEADER = """# Settings

Everything is set in `vaiven.toml`. `vaiven init` writes a commented one, and `vaiven check`
validates it. An unknown key is an error. Secrets are never in the file: a key that ends in `_env`
names the environment variable that holds one. A running server follows edits to the file, except
to `[storage]`.

<!-- Generated: python -m tests.docs.settings_page -->
"""


def get_union_members(annotation):
    if get_origin(annotation) is Annotated:
        return get_union_members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [
            member_type
            for member in get_args(annotation)
            for member_type in get_union_members(member)
        ]
    return [annotation]


def find_tables(annotation, path):
    for member_type in get_union_members(annotation):
        if isinstance(member_type, type) and issubclass(member_type, SettingsTable):
            yield path, member_type
        elif get_origin(member_type) is dict:
            yield from find_tables(get_args(member_type)[1], f"{path}.NAME")


def get_choices(annotation):
    for member_type in get_union_members(annotation):
        if get_origin(member_type) is Literal:
            yield from get_args(member_type)
        elif get_origin(member_type) is tuple:
            yield from get_choices(get_args(member_type)[0])


def format_row(name, field):
    assert field.description, f"{name} needs a docstring"
    default = "required" if field.is_required() else field.get_default(call_default_factory=True)
    if not field.is_required():
        default = "" if default in (None, "", (), {}) else f"`{json.dumps(default, default=str)}`"
    choice_list = ", ".join(f"`{choice}`" for choice in get_choices(field.annotation))
    description = " ".join(field.description.split()) + f" Values: {choice_list}." * bool(
        choice_list
    )
    escaped = description.replace("|", r"\|")
    return f"| `{field.alias or name}` | {default} | {escaped} |"


def format_sections(table, path, paths_by_table):
    rows, nested_tables = [], []
    for name, field in table.model_fields.items():
        if nested := list(find_tables(field.annotation, f"{path}.{name}".lstrip("."))):
            nested_tables += nested
        else:
            rows.append(format_row(name, field))
    if rows and table in paths_by_table:
        yield f"## `[{path}]`\n\nThe same keys as `[{paths_by_table[table]}]`.\n"
        return
    if rows:
        paths_by_table[table] = path
        yield "\n".join(
            [f"## `[{path}]`\n", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""]
        )
    for nested_path, nested in nested_tables:
        yield from format_sections(nested, nested_path, paths_by_table)


def render_page():
    return "\n".join([PAGE_HEADER, *format_sections(Settings, "", {})])


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
