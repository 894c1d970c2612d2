"""Checks JSON against the request types that the vendors generate from their API descriptions."""

import functools
import types
import typing
from collections.abc import Iterable, Mapping, Sequence

import typing_extensions

from tests.support.vendor_servers.server import InvalidRequestError, check_rule


@functools.cache
def _get_fields(annotation):
    hints = typing_extensions.get_type_hints(annotation, include_extras=True)
    required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return hints, required


def validate_type(value, annotation, path="body"):
    """Validate `value`. Unlike Pydantic, check iterables eagerly and reject unknown fields."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        validate_type(value, arguments[0], path)
    elif origin in (typing.Union, types.UnionType):
        _validate_union(value, arguments, path)
    elif origin in (typing.Literal, typing_extensions.Literal):
        check_rule(value in arguments, f"{path}: not one of {arguments[:6]}")
    elif typing_extensions.is_typeddict(annotation):
        check_rule(isinstance(value, dict), f"{path}: not an object")
        hints, required = _get_fields(annotation)
        check_rule(
            not value.keys() - hints.keys(), f"{path}: unknown {value.keys() - hints.keys()}"
        )
        check_rule(required <= value.keys(), f"{path}: missing {required - value.keys()}")
        for name, item in value.items():
            validate_type(item, hints[name], f"{path}.{name}")
    elif origin in (dict, Mapping):
        check_rule(isinstance(value, dict), f"{path}: not an object")
    elif origin in (list, Iterable, Sequence) or "SequenceNotStr" in str(origin):
        check_rule(isinstance(value, list), f"{path}: not a list")
        for index, item in enumerate(value):
            validate_type(item, arguments[0], f"{path}[{index}]")
    elif annotation not in (object, typing.Any):
        runtime_type = {float: (int, float), None: type(None)}.get(annotation, origin or annotation)
        check_rule(isinstance(value, runtime_type), f"{path}: not {annotation}")


def _validate_union(value, choices, path):
    messages = []
    for choice in choices:
        try:
            return validate_type(value, choice, path)
        except InvalidRequestError as error:
            messages.append(str(error))
    raise InvalidRequestError(max(messages, key=lambda error: len(error.partition(":")[0])))
