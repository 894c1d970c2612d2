"""A Python function as a tool. Its annotations are the schema."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from vaiven.agents.attempt import AttemptContext
from vaiven.agents.tools.base import Attachment, ToolContext, ToolError, ToolResult
from vaiven.agents.tools.files import build_reference_schema, resolve_file_arguments
from vaiven.agents.user_code import call_function
from vaiven.core.errors import SettingsError
from vaiven.core.settings.tools import ToolSettings
from vaiven.models.base import ToolSpec


class PythonTool:
    kind: Literal["tool"] = "tool"

    def __init__(self, name: str, settings: ToolSettings, function: Callable[..., Any]) -> None:
        self.label, self.timeout_seconds = settings.label, settings.timeout_seconds
        self.read_only = bool(settings.read_only)
        self._function = function
        parameters = _get_parameters(function)
        self._context_parameters = [
            parameter.name
            for parameter in parameters
            if _contains_type(parameter.annotation, ToolContext)
        ]
        self._file_parameters = [
            parameter.name
            for parameter in parameters
            if _contains_type(parameter.annotation, Attachment)
        ]
        self.accepts_files = bool(self._file_parameters)
        try:
            self._argument_model = _build_argument_model(
                name,
                [
                    parameter
                    for parameter in parameters
                    if parameter.name not in self._context_parameters
                ],
            )
            schema = self._argument_model.model_json_schema()
        except PydanticUserError as error:
            cause = str(error).partition(". ")[0]
            raise SettingsError(f"a parameter's type cannot come from JSON: {cause}") from error
        # Otherwise the model could supply the user's identity.
        if any(
            definition.get("title") == "ToolContext"
            for definition in schema.get("$defs", {}).values()
        ):
            raise SettingsError("take the ToolContext as a parameter of its own, without quotes")
        description = settings.description or inspect.getdoc(function) or ""
        self.spec = ToolSpec(
            name, description, build_reference_schema(_remove_titles(schema), self._file_parameters)
        )

    async def run(
        self, arguments: dict[str, Any], attempt: AttemptContext, call_id: str
    ) -> ToolResult:
        try:
            validated = self._argument_model.model_validate(arguments)
        except ValidationError as error:
            first_error = error.errors()[0]
            error_path = ".".join(map(str, first_error["loc"]))
            raise ToolError(f"invalid arguments at {error_path}: {first_error['msg']}") from None
        fields = self._argument_model.model_fields
        keyword_arguments = {str(fields[field].alias): value for field, value in validated}
        keyword_arguments = await resolve_file_arguments(
            attempt, keyword_arguments, self._file_parameters, lambda file: file
        )
        keyword_arguments |= dict.fromkeys(
            self._context_parameters, ToolContext.from_attempt(attempt, call_id)
        )
        return _to_tool_result(await call_function(self._function, **keyword_arguments))


def _get_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        for parameter in parameters:
            # An alias is evaluated, and can fail, on first use.
            _flatten_annotation(parameter.annotation)
    except (TypeError, ValueError, NameError) as error:
        raise SettingsError(f"cannot read the function's parameters: {error}") from error
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise SettingsError("a tool returns its result; it cannot yield")
    if any(parameter.kind == parameter.POSITIONAL_ONLY for parameter in parameters):
        raise SettingsError("a tool's arguments are passed by name; remove the / from it")
    return [
        candidate
        for candidate in parameters
        if candidate.kind not in (candidate.VAR_POSITIONAL, candidate.VAR_KEYWORD)
    ]


def _flatten_annotation(annotation: Any) -> list[Any]:
    """Return `annotation` and all its nested types. Aliases may be recursive."""
    annotations = [annotation]
    for annotation_part in annotations:
        alias_value = (
            annotation_part.__value__ if isinstance(annotation_part, TypeAliasType) else None
        )
        nested_types = (alias_value, get_origin(annotation_part), *get_args(annotation_part))
        annotations += [
            part for part in nested_types if part is not None and part not in annotations
        ]
    return annotations


def _contains_type(annotation: Any, expected_type: type) -> bool:
    return expected_type in _flatten_annotation(annotation)


def _is_list(annotation: Any) -> bool:
    origins = map(get_origin, _flatten_annotation(annotation))
    return any(isinstance(origin, type) and issubclass(list, origin) for origin in origins)


def _build_argument_model(name: str, parameters: list[inspect.Parameter]) -> type[BaseModel]:
    # Fields use aliases, so that a parameter can be named `schema` or `json`.
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        field_type = Any if parameter.annotation is parameter.empty else parameter.annotation
        if _contains_type(field_type, Attachment):
            annotated_types = (
                annotation_part
                for annotation_part in _flatten_annotation(field_type)
                if get_origin(annotation_part) is Annotated
            )
            metadata = get_args(next(annotated_types, None))[1:]
            field_type = Annotated[list[str] if _is_list(field_type) else str, None, *metadata]
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{index}"] = (Annotated[field_type, Field(alias=parameter.name)], default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _remove_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """Remove titles, which only repeat the names and cost tokens in every request."""
    for subschema in (schema, *schema["properties"].values()):
        subschema.pop("title", None)
    return schema


def _to_tool_result(value: Any) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    # A bare path is data: only an explicit `ToolResult` sends a file from the disk.
    if items and all(isinstance(item, Attachment) for item in items):
        return ToolResult("", items)
    return ToolResult(value)
