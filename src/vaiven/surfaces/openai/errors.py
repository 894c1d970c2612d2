"""Error bodies and statuses that OpenAI's SDKs map to their exception classes."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from vaiven.core.errors import Refused, ServiceError
from vaiven.surfaces.http.routing import build_json_response, get_error_headers, get_error_status

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ERROR_CODES = {
    "unauthorized": "invalid_api_key",
    "context_too_long": "context_length_exceeded",
    "message_filtered": "content_filter",
}
_REQUEST_ERRORS = ("context_too_long", "message_filtered")


def build_error_body(error: Refused | ServiceError) -> dict[str, Any]:
    status = _get_status(error)
    error_type = (
        "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
    )
    code = _ERROR_CODES.get(error.code, error.code)
    return {"error": {"message": error.message, "type": error_type, "param": None, "code": code}}


def build_error_response(request: Request, error: Refused | ServiceError) -> Response:
    headers = get_error_headers(error)
    if isinstance(error, ServiceError):
        # The engine has retried already, and a new turn would run the agent's tools again.
        headers["x-should-retry"] = "false"
    return build_json_response(build_error_body(error), _get_status(error), headers)


def _get_status(error: Refused | ServiceError) -> int:
    if error.code == "model_not_found":
        return 404
    status = get_error_status(error)
    return 400 if status in (413, 415, 422) or error.code in _REQUEST_ERRORS else status
