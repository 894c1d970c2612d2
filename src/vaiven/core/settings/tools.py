"""`[tools.NAME]`: a Python function, an HTTP endpoint or an MCP server."""

import re
from collections.abc import Callable, Collection, Mapping
from ipaddress import ip_address
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError

from vaiven.core.settings.base import EnvName, SettingsTable, Url, suggest_correction

DEFAULT_LABEL = "Working"
"""A tool's name may reveal too much to a visitor, so it is never used as the label."""
PLACEHOLDER = re.compile(r"\{([A-Za-z0-9_-]+)\}")

_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa", ".svc")
_REMOTE_KEYS = {"url", "api_key_env", "headers_env", "attachments", "send_identity"}
_KEYS_BY_TYPE = {
    "python": {"function", "description"},
    "http": {*_REMOTE_KEYS, "description", "method", "parameters"},
    "mcp": {*_REMOTE_KEYS, "command", "env", "secrets_env", "inherit_env", "only", "labels"},
}


def build_key_error(key: str, advice: str) -> PydanticCustomError:
    """Build a validation error for `key`, which is relative to the table being validated."""
    return PydanticCustomError("mistake", "{advice}", {"key": key, "advice": advice})


def require_name(
    key: str, name: str | None, entity_name: str, known_names: Collection[str]
) -> None:
    if name is not None and name not in known_names:
        raise build_key_error(
            key,
            f'there is no {entity_name} "{name}"; {suggest_correction(name, list(known_names))}',
        )


def reject_keys(table: SettingsTable, keys: Collection[str], advice: str) -> None:
    for key, field in type(table).model_fields.items():
        if key in keys and getattr(table, key) != field.get_default(call_default_factory=True):
            raise build_key_error(key, advice)


def reject_inapplicable_keys(
    table: SettingsTable, table_type: str, keys: Mapping[str, set[str]]
) -> None:
    """Reject the keys that apply only to types other than `table_type`."""
    inapplicable_keys = set().union(*keys.values()) - keys[table_type]
    reject_keys(table, inapplicable_keys, f'does not apply to type "{table_type}"; remove it')


def _validate_code_reference(value: Any) -> Any:
    is_object = callable(value) or hasattr(value, "run")
    if not (is_object or (isinstance(value, str) and re.fullmatch(r".+:[\w.]+", value))):
        raise ValueError('write "file.py:name" or "module:name"')
    return value


def _is_private_host(host: str) -> bool:
    """Classify `host` by name alone, so that validation does not depend on DNS."""
    try:
        return not ip_address(host).is_global
    except ValueError:
        name = host.removesuffix(".")
        is_single_label = "." not in name and name[:1].isalpha()
        return is_single_label or name.endswith(_PRIVATE_SUFFIXES)


def _validate_header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError('write the name of a header, such as "X-Api-Key"')
    return name


Code = Annotated[
    str | Callable[..., Any] | object,
    PlainValidator(_validate_code_reference),
    WithJsonSchema({"type": "string"}),
]
Label = Annotated[str, Field(min_length=1, max_length=200)]


class ToolSettings(SettingsTable):
    type: Literal["http", "python", "mcp"]
    """What runs the tool."""
    description: str = ""
    """Tells the model what the tool is for. Absent, for `python`: the docstring."""
    label: Label = DEFAULT_LABEL
    """All that a user sees of a call, and only with `show_tool_status`."""
    timeout_seconds: float = Field(30, gt=0)
    """The longest call."""
    read_only: bool | None = None
    """A call has no side effect, so it runs again if the model repeats it after a merge. Absent:
    true for HTTP `GET` and for an MCP tool with `readOnlyHint`."""
    function: Code | None = None
    """For `python`: `file.py:name` or `module:name`, found from the settings file's directory."""
    url: Url | None = None
    """For `http`, the endpoint, where `{name}` stands for an argument. For `mcp`, a server."""
    method: Literal["POST", "GET", "PUT", "PATCH", "DELETE"] = "POST"
    """For `http`. GET and DELETE send the arguments in the query, the others as JSON."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """For `http`: the JSON Schema of the arguments."""
    attachments: tuple[str, ...] = ()
    """The parameters in which the model names an attachment, and the server gets the file."""
    api_key_env: EnvName | None = None
    """The variable that holds a bearer token for `url`."""
    headers_env: dict[Annotated[str, AfterValidator(_validate_header_name)], EnvName] = Field(
        default_factory=dict
    )
    """Headers for `url`, each with the variable that holds its value."""
    send_identity: bool | None = None
    """Tell the server the verified user, the conversation and its variables. Required for a `url`
    on a public host. Absent, for a private host or a `command`: true."""
    command: tuple[str, ...] = ()
    """For `mcp` over stdio: the program and its arguments, run in the settings file's directory."""
    env: dict[EnvName, str] = Field(default_factory=dict)
    """Environment variables for `command`, with their values."""
    secrets_env: dict[EnvName, EnvName] = Field(default_factory=dict)
    """Environment variables for `command`, each with the variable that holds its value."""
    inherit_env: tuple[EnvName, ...] = ("PATH", "HOME")
    """The variables that `command` inherits, where they are set. It gets no others."""
    only: tuple[str, ...] | None = None
    """For `mcp`: the server's tools to offer. Absent: all of them."""
    labels: dict[str, Label] = Field(default_factory=dict)
    """For `mcp`: a label for each of the server's tools, in place of `label`."""

    @property
    def identity_enabled(self) -> bool:
        return self.send_identity is not False

    @model_validator(mode="after")
    def _validate_type_keys(self) -> Self:
        reject_inapplicable_keys(self, self.type, _KEYS_BY_TYPE)
        if self.type == "python" and self.function is None:
            raise build_key_error("function", 'is missing; add function = "file.py:name"')
        if self.type == "http":
            self._check_endpoint()
        if self.type == "mcp":
            if bool(self.url) == bool(self.command):
                raise ValueError('give either url = "..." or command = ["program", "argument"]')
            if self.url:
                reject_keys(self, ("env", "secrets_env", "inherit_env"), "needs command, not url")
            else:
                reject_keys(self, ("api_key_env", "headers_env"), "needs url, not command")
        host = urlsplit(self.url or "").hostname
        if host and self.send_identity is None and not _is_private_host(host):
            raise build_key_error(
                "send_identity",
                f"is required, because {host} is a public host; write true to send it the user's "
                "identity and variables, or false for a third party's service",
            )
        return self

    def _check_endpoint(self) -> None:
        if not self.url:
            raise build_key_error("url", 'is missing; add url = "https://..."')
        if "{" in urlsplit(self.url).netloc:
            raise build_key_error(
                "url", "an argument may stand in the path or the query, not in the host"
            )
        properties = self.parameters.get("properties", {})
        if self.parameters.get("type", "object") != "object" or not isinstance(properties, dict):
            raise build_key_error("parameters", 'write { type = "object", properties = { ... } }')
        if self.parameters and not self.parameters.keys() & {"type", "properties"}:
            raise build_key_error(
                "parameters", 'put them in { type = "object", properties = { ... } }'
            )
        url_parameters = PLACEHOLDER.findall(self.url)
        for name in url_parameters:
            require_name("url", name, "parameter", properties)
        for name in self.attachments:
            require_name("attachments", name, "parameter", properties)
            if name in url_parameters or self.method in ("GET", "DELETE"):
                raise build_key_error(
                    "attachments", "a file travels in the body of a POST, PUT or PATCH"
                )
