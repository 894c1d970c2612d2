"""The agent keys that the console may set, derived from the settings models.

This is the allow-list. It has no key that names a tool, code, a path, a URL to call or a secret.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal, get_args

from msgspec import Struct
from pydantic import TypeAdapter

from vaiven.core.errors import Refused
from vaiven.core.settings.agents import AgentSettings
from vaiven.core.settings.base import SettingsTable

_TOP_LEVEL_KEYS = ("model", "fallback_model", "instructions", "timezone")
_TABLES = ("input", "output", "page", "access")

FormValues = dict[str, Any]
"""Values by dotted key, such as `input.voice`. An optional table's value is a boolean."""
FieldKind = Literal["choice", "choices", "switch", "table", "number", "text", "list", "map"]
_KIND_BY_SCHEMA_TYPE: dict[str, FieldKind] = {
    "boolean": "switch",
    "integer": "number",
    "number": "number",
    "string": "text",
    "array": "list",
    "object": "map",
}


class FormField(Struct, frozen=True):
    key: str
    kind: FieldKind
    help: str
    default: Any
    optional: bool = False
    options: list[str] = []
    minimum: float | None = None
    maximum: float | None = None
    whole: bool = False


@cache
def get_fields() -> dict[str, FormField]:
    form_fields = [_build_field(name, AgentSettings, name) for name in _TOP_LEVEL_KEYS]
    for name in _TABLES:
        form_fields += _iter_table_fields(name, _get_table_class(AgentSettings, name))
    return {field.key: field for field in form_fields}


def get_values(agent: AgentSettings) -> FormValues:
    dumped = agent.model_dump(mode="json", include={*_TOP_LEVEL_KEYS, *_TABLES})
    values = {}
    for key, field in get_fields().items():
        value: Any = dumped
        for name in key.split("."):
            value = field.default if value is None else value[name]
        values[key] = bool(value) if field.kind == "table" else value
    return values


def check_keys_allowed(changes: FormValues) -> None:
    for key in changes.keys() - get_fields().keys():
        raise Refused("forbidden", f"The console cannot set {key[:100]}. Edit the settings file.")


def build_agent_table(agent: AgentSettings, changes: FormValues) -> dict[str, Any]:
    """Return the table of `agent` with `changes` applied, not yet validated."""
    table = dict(agent) | {name: getattr(agent, name).model_dump() for name in _TABLES}
    # Setting a key inside a disabled table must not enable the table.
    current_values = get_values(agent)
    apply_changes(
        table,
        {key: current_values[key] for key in current_values if get_fields()[key].kind == "table"}
        | changes,
    )
    return table


def apply_changes(table: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """Update `table` in place; None removes a key. Tables go last, so that disabling one wins."""
    for key in sorted(changes, key=lambda key: get_fields()[key].kind == "table"):
        *parents, name = key.split(".")
        parent_table, value = table, changes[key]
        for parent in parents:
            parent_table[parent] = parent_table.get(parent) or {}
            parent_table = parent_table[parent]
        if get_fields()[key].kind == "table":
            value = (parent_table.get(name) or {}) if value else None
        if value is None:
            parent_table.pop(name, None)
        else:
            parent_table[name] = value


def _get_table_class(parent_class: type[SettingsTable], name: str) -> type[SettingsTable] | None:
    annotation = parent_class.model_fields[name].annotation
    candidates = (annotation, *get_args(annotation))
    return next(
        (
            candidate
            for candidate in candidates
            if isinstance(candidate, type) and issubclass(candidate, SettingsTable)
        ),
        None,
    )


def _iter_table_fields(
    key_path: str, table_class: type[SettingsTable] | None
) -> Iterator[FormField]:
    if table_class is None:
        return
    for name in table_class.model_fields:
        yield _build_field(f"{key_path}.{name}", table_class, name)
        yield from _iter_table_fields(f"{key_path}.{name}", _get_table_class(table_class, name))


def _build_field(key: str, parent_class: type[SettingsTable], name: str) -> FormField:
    field_info = parent_class.model_fields[name]
    help_text = " ".join((field_info.description or "").split())
    if _get_table_class(parent_class, name):
        return FormField(key, "table", help_text, False)
    adapter = TypeAdapter[Any](field_info.rebuild_annotation())
    default = adapter.dump_python(field_info.get_default(call_default_factory=True), mode="json")
    schema = adapter.json_schema()
    optional = "anyOf" in schema
    schema = schema["anyOf"][0] if optional else schema
    item_options = schema.get("items", {}).get("enum")
    return FormField(
        key,
        "choice"
        if "enum" in schema
        else "choices"
        if item_options
        else _KIND_BY_SCHEMA_TYPE[schema["type"]],
        help_text,
        default,
        optional,
        schema.get("enum") or item_options or [],
        schema.get("minimum", schema.get("exclusiveMinimum")),
        schema.get("maximum"),
        schema["type"] == "integer",
    )
