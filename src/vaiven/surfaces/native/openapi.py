"""Builds the OpenAPI document from the route table and the body schemas."""

import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from vaiven.surfaces.http.routing import Endpoint, allow_anyone
from vaiven.surfaces.native.schemas import Error

type Schema = dict[str, Any]

_REF_TEMPLATE = "#/components/schemas/{name}"
_UPLOAD_SCHEMA = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "string", "format": "binary"},
        "purpose": {"enum": ["attachment", "voice"]},
    },
}


def build_openapi_document(endpoints: Sequence[Endpoint], base_url: str) -> Schema:
    components: dict[str, Schema] = {}

    def build_schema(schema_type: Any) -> Schema:
        (schema,), definitions = msgspec.json.schema_components(
            [schema_type], ref_template=_REF_TEMPLATE
        )
        components.update(definitions)
        return schema

    paths: dict[str, Schema] = {}
    for endpoint in endpoints:
        path = endpoint.path.replace(":path}", "}")
        paths.setdefault(path, {})[endpoint.method.lower()] = _build_operation(
            endpoint, path, build_schema
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Vaivén", "version": version("vaiven")},
        "servers": [{"url": base_url}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_operation(
    endpoint: Endpoint, path: str, build_schema: Callable[[Any], Schema]
) -> Schema:
    def build_content(schema_type: Any) -> Schema:
        if isinstance(schema_type, str):
            return {
                "content": {
                    schema_type: {"schema": _UPLOAD_SCHEMA} if "multipart" in schema_type else {}
                }
            }
        media_type, schema_type = (
            schema_type if isinstance(schema_type, tuple) else ("application/json", schema_type)
        )
        return {"content": {media_type: {"schema": build_schema(schema_type)}}}

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    for field in msgspec.structs.fields(endpoint.query) if endpoint.query else ():
        parameters.append({"name": field.name, "in": "query", "schema": build_schema(field.type)})
    success_responses = (
        {str(endpoint.status): build_content(endpoint.answer)} if endpoint.answer else {"204": {}}
    )
    return {
        "operationId": endpoint.handler.__name__,
        "summary": endpoint.handler.__doc__,
        "security": [] if endpoint.guard is allow_anyone else [{"bearer": []}],
        "parameters": parameters,
        **({"requestBody": build_content(endpoint.body)} if endpoint.body else {}),
        "responses": {
            **{
                status: {"description": "Done", **body}
                for status, body in success_responses.items()
            },
            "default": {"description": "Refused, with the cause", **build_content(Error)},
        },
    }
