"""Parses a tool call's arguments and validates them against the tool's JSON Schema."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec

from vaiven.agents.tools.base import ToolError
from vaiven.models.base import ToolSpec

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_SUBSCHEMA_MAPS = ("properties", "patternProperties", "definitions", "$defs")
_SUBSCHEMA_KEYWORDS = (
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)


def parse_json(text: str) -> Any:
    """Return the decoded value, or `text` itself if it is not JSON."""
    try:
        return msgspec.json.decode(text or "{}")
    except msgspec.DecodeError, RecursionError:
        return text


def get_validator_class(schema: dict[str, Any]) -> type[Validator]:
    """Select the dialect that `$schema` declares. The default is 2020-12, as in MCP."""
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    return validator_for(schema, default=Draft202012Validator)


def validate_arguments(arguments_json: str, schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    arguments = parse_json(arguments_json)
    if not isinstance(arguments, dict):
        raise ToolError("the arguments must be a JSON object.")
    # With an empty registry, a `$ref` in a tool server's schema is never fetched.
    validator = get_validator_class(schema)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(arguments))
    except Unresolvable:
        raise ToolError("the tool's schema has a $ref that cannot be resolved.") from None
    except Exception:
        # Only an MCP server's schema is unchecked at load. It may be invalid, or use a regular
        # expression that Python lacks. The protocol makes the server validate its own input.
        return arguments
    if error:
        raise ToolError(f"invalid arguments at {error.json_path}: {error.message}")
    return arguments


def build_model_spec(spec: ToolSpec) -> ToolSpec:
    """Convert a schema that declares a dialect to 2020-12, which providers expect."""
    if "$schema" not in spec.parameters:
        return spec
    return replace(spec, parameters=_convert_schema(spec.parameters))


def _convert_schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_convert_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema["items"]
        schema["items"] = schema.pop("additionalItems", {})
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    for keyword, value in schema.items():
        if keyword in _SUBSCHEMA_KEYWORDS:
            schema[keyword] = _convert_schema(value)
        elif keyword in _SUBSCHEMA_MAPS and isinstance(value, dict):
            schema[keyword] = {name: _convert_schema(item) for name, item in value.items()}
    return schema
