"""The route table. Each endpoint has a guard, which runs before the body is read."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from vaiven import metrics
from vaiven.core.errors import Refused, ServiceError
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.tasks import log_failure

type Handler = Callable[[RequestContext], Awaitable[Any]]
type Guard = Callable[[RequestContext], Awaitable[None]]

_CODES_BY_STATUS = {
    400: ("malformed_json", "host_not_allowed"),
    401: ("unauthorized",),
    403: ("forbidden", "origin_not_allowed", "not_public"),
    404: ("not_found",),
    405: ("method_not_allowed",),
    409: ("reply_in_progress", "turn_ended", "nothing_to_retry", "retry_unsafe", "conflict"),
    413: ("body_too_large", "file_too_large", "text_too_long"),
    415: ("unsupported_file",),
    429: ("too_many_waiting", "rate_limited"),
    500: ("internal_error",),
    503: ("storage_unavailable", "model_unavailable", "overloaded", "closed"),
}
_STATUS_BY_CODE = {code: status for status, codes in _CODES_BY_STATUS.items() for code in codes}


async def allow_anyone(context: RequestContext) -> None:
    """Require no credentials: the endpoint is public, or verifies its own signature."""


async def require_key_or_visitor(context: RequestContext) -> None:
    await context.authenticate()


async def require_api_key(context: RequestContext) -> None:
    await context.authenticate()
    if context.caller.owner is not None:
        raise Refused("forbidden", "This call needs an API key, not a visitor token.")


def build_json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    headers = {"cache-control": "no-store", **(headers or {})}
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def build_page_headers(policy: Iterable[str]) -> dict[str, str]:
    return {
        "content-security-policy": "; ".join(policy),
        "referrer-policy": "same-origin",
        "x-content-type-options": "nosniff",
        "cache-control": "no-cache",
    }


def get_error_status(error: Refused | ServiceError) -> int:
    return 502 if isinstance(error, ServiceError) else _STATUS_BY_CODE.get(error.code, 422)


def get_error_headers(error: Refused | ServiceError) -> dict[str, str]:
    if error.retry_after is not None:
        return {"retry-after": str(math.ceil(error.retry_after))}
    return {"www-authenticate": "Bearer"} if error.code == "unauthorized" else {}


def build_error_response(request: Request, error: Refused | ServiceError) -> Response:
    body = {"error": {"code": error.code, "message": error.message}}
    return build_json_response(body, get_error_status(error), get_error_headers(error))


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Handler
    guard: Guard
    status: int = 200
    body: Any = None
    query: Any = None
    answer: Any = None
    """Schema types for the OpenAPI document. A string is a media type."""


@dataclass
class Routes:
    """The endpoints of one surface, and that surface's error formatter."""

    on_error: Callable[[Request, Refused | ServiceError], Response] = build_error_response
    endpoints: list[Endpoint] = field(default_factory=list)

    def add[H: Handler](
        self, method: str, path: str, guard: Guard, **endpoint_options: Any
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.endpoints.append(Endpoint(method, path, handler, guard, **endpoint_options))
            return handler

        return register

    def build_routes(self, create_context: Callable[[Request], RequestContext]) -> list[Route]:
        by_path: dict[str, dict[str, Endpoint]] = {}
        for endpoint in self.endpoints:
            by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
        return [
            self._build_route(path, methods, create_context) for path, methods in by_path.items()
        ]

    def _build_route(
        self,
        path: str,
        methods: dict[str, Endpoint],
        create_context: Callable[[Request], RequestContext],
    ) -> Route:
        async def handle_request(request: Request) -> Response:
            endpoint = methods.get(request.method) or methods["GET"]
            context = create_context(request)
            try:
                await endpoint.guard(context)
                result = await endpoint.handler(context)
            except (Refused, ServiceError) as error:
                metrics.REFUSALS.labels(error.code).inc()
                if isinstance(error, ServiceError):
                    log_failure(f"{endpoint.method} {path} failed", error)
                return self.on_error(request, error)
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                log_failure(f"{endpoint.method} {path} failed", error)
                return self.on_error(request, Refused("internal_error", "Something went wrong."))
            if isinstance(result, Response):
                return result
            if result is None:
                return Response(status_code=204)
            return build_json_response(result, endpoint.status)

        return Route(path, handle_request, methods=list(methods))
