"""An HTTP endpoint as a tool. The model's arguments are always escaped, in the URL and the body."""

import asyncio
import json
import re
from base64 import b64encode
from typing import Any, Literal
from urllib.parse import quote, unquote, urlencode

import aiohttp
import httpx2
import msgspec
from yarl import URL

from vaiven.agents.attempt import AttemptContext
from vaiven.agents.tools.arguments import get_validator_class
from vaiven.agents.tools.base import (
    Attachment,
    ToolContext,
    ToolError,
    ToolResult,
    ToolUnreachableError,
    serialize_value,
)
from vaiven.agents.tools.files import (
    build_reference_schema,
    get_max_file_bytes,
    resolve_file_arguments,
)
from vaiven.agents.tools.secrets import SecretRedactor, build_auth_headers
from vaiven.core.errors import SettingsError
from vaiven.core.settings.tools import PLACEHOLDER, ToolSettings
from vaiven.http_client import create_session
from vaiven.models.base import ToolSpec

_ENCODED_PLACEHOLDER = re.compile(r"%7B([A-Za-z0-9_-]+)%7D")
_MAX_ERROR_BYTES = 16_000
_MAX_ERROR_CHARACTERS = 2000
_TEXT_TYPES = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|x-ndjson)")


class _ResponseFile(msgspec.Struct):
    name: str
    data: bytes


class _StructuredResponse(msgspec.Struct):
    """A response body that includes output for the user."""

    for_person: list[str | _ResponseFile]
    for_model: Any = ""


class HttpTool:
    kind: Literal["tool"] = "tool"

    def __init__(self, name: str, settings: ToolSettings) -> None:
        self.label, self.timeout_seconds = settings.label, settings.timeout_seconds
        self.accepts_files = bool(settings.attachments)
        self.read_only = (
            settings.method == "GET" if settings.read_only is None else settings.read_only
        )
        self.spec = ToolSpec(name, settings.description, _build_schema(settings))
        self._settings = settings
        self._url = str(URL(settings.url or "").with_fragment(None))
        self._headers = {"User-Agent": "vaiven", **build_auth_headers(settings)}
        self._redactor = SecretRedactor(build_auth_headers(settings).values(), settings.url)

    async def run(
        self, arguments: dict[str, Any], attempt: AttemptContext, call_id: str
    ) -> ToolResult:
        settings = self._settings
        arguments = await resolve_file_arguments(
            attempt, arguments, settings.attachments, _serialize_attachment
        )
        url, body = self._build_request(arguments)
        headers = {**self._headers, "Idempotency-Key": call_id}
        if settings.identity_enabled:
            headers |= _build_identity_headers(ToolContext.from_attempt(attempt, call_id))
        if body is not None:
            headers["Content-Type"] = "application/json"
        # Use a new session per call: aiohttp resends a PUT or a DELETE if a reused connection
        # fails, and cookies must never leak between users.
        try:
            async with (
                create_session(self._url) as session,
                session.request(
                    settings.method, url, data=body, headers=headers, allow_redirects=False
                ) as response,
            ):
                return await self._parse_response(response, get_max_file_bytes(attempt.limits))
        except aiohttp.ClientConnectorError:
            raise ToolUnreachableError(
                "the service cannot be reached, so nothing was done."
            ) from None
        except aiohttp.ClientError:
            raise ToolError("the connection broke. The call may have taken effect.") from None

    def _build_request(self, arguments: dict[str, Any]) -> tuple[URL, bytes | None]:
        url_parameters = _ENCODED_PLACEHOLDER.findall(self._url)
        path, _, query = self._url.partition("?")
        path = _ENCODED_PLACEHOLDER.sub(
            lambda match: _encode_path_segment(arguments[match[1]]), path
        )
        query = _ENCODED_PLACEHOLDER.sub(
            lambda match: _encode_url_value(arguments[match[1]]), query
        )
        remaining_arguments = {
            name: value for name, value in arguments.items() if name not in url_parameters
        }
        body = None
        if self._settings.method in ("GET", "DELETE"):
            if conflicting_names := remaining_arguments.keys() & URL(self._url).query.keys():
                raise ToolError(f"{min(conflicting_names)} cannot be set.")
            pairs = [
                (name, serialize_value(item))
                for name, value in remaining_arguments.items()
                for item in (value if isinstance(value, list) else [value])
                if item is not None
            ]
            query = "&".join(filter(None, [query, urlencode(pairs, quote_via=quote)]))
        else:
            body = msgspec.json.encode(remaining_arguments)
        return URL(f"{path}?{query}" if query else path, encoded=True), body

    async def _parse_response(self, response: aiohttp.ClientResponse, max_bytes: int) -> ToolResult:
        if response.status >= 300:
            error_body = (
                await _read_body(response, _MAX_ERROR_BYTES) if response.status >= 400 else b""
            )
            error_text = self._decode_text(response, error_body)[:_MAX_ERROR_CHARACTERS]
            raise ToolError(
                f"the service answered with status {response.status}. {error_text}".strip()
            )
        if len(data := await _read_body(response, max_bytes)) > max_bytes:
            raise ToolError(
                f"the call ran, but its answer is larger than {max_bytes / 2**20:g} MB."
            )
        disposition = response.content_disposition
        is_text = "Content-Type" not in response.headers or _TEXT_TYPES.fullmatch(
            response.content_type
        )
        if data and (not is_text or (disposition and disposition.type == "attachment")):
            return ToolResult(
                "", [Attachment((disposition and disposition.filename) or "file", data)]
            )
        if b'"for_person"' in data and response.content_type == "application/json":
            return await asyncio.to_thread(self._parse_structured_response, data)
        return ToolResult(self._decode_text(response, data))

    def _parse_structured_response(self, data: bytes) -> ToolResult:
        try:
            response_body = msgspec.json.decode(data, type=_StructuredResponse)
        except msgspec.DecodeError as error:
            raise ToolError(f"the call ran, but its answer is malformed: {error}") from None
        redact = self._redactor.redact_secrets
        outputs = [
            redact(item) if isinstance(item, str) else Attachment(item.name, item.data)
            for item in response_body.for_person
        ]
        return ToolResult(redact(serialize_value(response_body.for_model)), outputs)

    def _decode_text(self, response: aiohttp.ClientResponse, data: bytes) -> str:
        # aiohttp decodes only a body that it has read in full, with no size limit.
        headers = [item for item in response.raw_headers if item[0].lower() == b"content-type"]
        text = httpx2.Response(200, headers=headers, content=data).text
        return self._redactor.redact_secrets(text.removeprefix("\ufeff"))


def _build_schema(settings: ToolSettings) -> dict[str, Any]:
    from jsonschema import SchemaError

    schema = {"type": "object", **settings.parameters}
    try:
        get_validator_class(schema).check_schema(schema)
    except SchemaError as error:
        raise SettingsError(f"parameters{error.json_path[1:]}: {error.message}") from None
    # Otherwise the model could add an undeclared field, such as "admin", that the endpoint obeys.
    if schema.keys() <= {"type", "properties", "required", "description", "title", "$defs"}:
        schema["additionalProperties"] = False
    if url_parameters := PLACEHOLDER.findall(settings.url or ""):
        schema["required"] = list(dict.fromkeys([*schema.get("required", ()), *url_parameters]))
    return build_reference_schema(schema, settings.attachments)


def _encode_url_value(value: Any) -> str:
    return quote(serialize_value(value), safe="")


def _encode_path_segment(value: Any) -> str:
    """Encode a path segment. Dot segments are rejected: servers resolve them even when encoded."""
    text = serialize_value(value)
    segments = re.split(r"[/\\]", unquote(text))
    if not text.strip("/") or any(re.fullmatch(r"\.+(;.*)?", segment) for segment in segments):
        raise ToolError(f"{json.dumps(text[:80])} cannot be part of an address.")
    return _encode_url_value(text)


def _build_identity_headers(context: ToolContext) -> dict[str, str]:
    headers = {
        "Vaiven-Conversation": context.conversation,
        "Vaiven-Variables": json.dumps(context.variables, ensure_ascii=True),
    }
    if context.user is not None:
        headers["Vaiven-User"] = quote(context.user, safe="@+:")
    return headers


def _serialize_attachment(file: Attachment) -> dict[str, str]:
    return {"name": file.name, "media_type": file.media_type, "data": b64encode(file.data).decode()}


async def _read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Read the body, stopping within one chunk after `max_bytes` of decompressed data."""
    data = bytearray()
    while len(data) <= max_bytes and (chunk := await response.content.read(2**16)):
        data += chunk
    return bytes(data)
