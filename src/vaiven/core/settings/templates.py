"""The operator's templates and conditions, in sandboxed Jinja.

Only text from the settings is compiled. User, model and tool content is passed as values, which are
never evaluated.
"""

import json
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from vaiven.core.settings.tools import build_key_error, require_name

if TYPE_CHECKING:
    from jinja2 import Environment

type Scope = Mapping[str, Collection[str] | None]
"""The names that a template may use, each with its members where those are known."""
type Values = Mapping[str, Any]

IDENTITY_SCOPE: Scope = {"user": None, "variables": None}


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def render_template(text: str, values: Values) -> str:
    return _compile_template(text)(values) if is_template(text) else text


def evaluate_expression(expression: str, values: Values) -> Any:
    return _compile_expression(expression)(values)


def render_structure(template: Any, values: Values) -> Any:
    """Render every string in `template`. A string that is a single `{{ ... }}` keeps its type."""
    if isinstance(template, dict):
        rendered = {key: render_structure(item, values) for key, item in template.items()}
        return {key: item for key, item in rendered.items() if item is not None}
    if isinstance(template, list | tuple):
        return [render_structure(item, values) for item in template]
    if not isinstance(template, str):
        return template
    expression = template[2:-2]
    if template == "{{" + expression + "}}" and "{{" not in expression and "}}" not in expression:
        return evaluate_expression(expression, values)
    return render_template(template, values)


def format_value(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    is_data = isinstance(value, dict | list | bool)
    return json.dumps(value, ensure_ascii=False, default=str) if is_data else str(value)


def check_templates(key: str, template: Any, scope: Scope) -> None:
    """Reject invalid syntax and unknown names in `template`, a string or a nested structure."""
    if isinstance(template, dict):
        for name, item in template.items():
            check_templates(f"{key}.{name}", item, scope)
    elif isinstance(template, list | tuple):
        for item in template:
            check_templates(key, item, scope)
    elif isinstance(template, str) and is_template(template):
        _check_template(key, template, scope)


def check_expression(key: str, expression: str, scope: Scope) -> None:
    if is_template(expression):
        raise build_key_error(key, "write the condition alone, without {{ }}")
    _check_template(key, "{{ " + expression + " }}", scope)


def _check_template(key: str, text: str, scope: Scope) -> None:
    from jinja2 import TemplateSyntaxError, meta, nodes

    try:
        tree = _get_environment().parse(text)
        used_names = meta.find_undeclared_variables(tree)
    except TemplateSyntaxError as error:
        advice = "to keep braces as they are, put them between {% raw %} and {% endraw %}"
        raise build_key_error(key, f"line {error.lineno}: {error.message}; {advice}") from None
    for name in sorted(used_names - scope.keys()):
        advice = f"write variables.{name} for a variable, or one of: {', '.join(scope)}"
        raise build_key_error(key, f'there is no name "{name}"; {advice}')
    members = [(node.node, node.attr) for node in tree.find_all(nodes.Getattr)] + [
        (node.node, str(node.arg.value))
        for node in tree.find_all(nodes.Getitem)
        if isinstance(node.arg, nodes.Const)
    ]
    for owner, member in members:
        if isinstance(owner, nodes.Name) and (known_members := scope.get(owner.name)) is not None:
            require_name(
                key, member, "input" if owner.name == "inputs" else "earlier step", known_members
            )


@lru_cache(maxsize=1024)
def _compile_template(text: str) -> Callable[[Values], str]:
    return _get_environment().from_string(text).render


@lru_cache(maxsize=1024)
def _compile_expression(text: str) -> Callable[[Values], Any]:
    return _get_environment().compile_expression(text)


@cache
def _get_environment() -> Environment:
    from jinja2 import ChainableUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class LenientUndefined(ChainableUndefined):
        """Method calls return undefined, and the `int` and `float` filters their default."""

        def __call__(self, *_: Any, **__: Any) -> Any:
            # An attribute that the sandbox forbids is also undefined, and must still fail.
            return self if self._undefined_hint is None else self._fail_with_undefined_error()

        def __int__(self) -> NoReturn:
            raise TypeError

        __float__ = __int__

    class KeyLookupEnvironment(ImmutableSandboxedEnvironment):
        """`order.items` resolves to the key `items`, even if it is missing, never the method."""

        def getattr(self, obj: Any, attribute: str) -> Any:
            if isinstance(obj, dict):
                return self.getitem(obj, attribute)
            return super().getattr(obj, attribute)

        def getitem(self, obj: Any, argument: Any) -> Any:
            if isinstance(obj, dict):
                return obj.get(argument, self.undefined(obj=obj, name=argument))
            return super().getitem(obj, argument)

        def call(self, context: Any, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
            return (
                obj()
                if isinstance(obj, LenientUndefined)
                else super().call(context, obj, *args, **kwargs)
            )

    # Comments are disabled because prompts contain "{#", as in a Markdown anchor.
    return KeyLookupEnvironment(
        undefined=LenientUndefined,
        finalize=format_value,
        comment_start_string="\0#",
        comment_end_string="#\0",
    )
