"""Health, readiness, metrics and OpenAPI endpoints."""

import hmac
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import Response

from vaiven import metrics
from vaiven.engine.credentials import build_unauthorized_error
from vaiven.environment import read_secret
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, allow_anyone
from vaiven.surfaces.native import agents, conversations, files, schemas
from vaiven.surfaces.native.openapi import build_openapi_document

routes = Routes()
API = (conversations.routes, files.routes, agents.routes, routes)


@routes.add("GET", "/health", allow_anyone, answer=schemas.Health)
async def health(context: RequestContext) -> schemas.Health:
    """The process is alive."""
    return schemas.Health()


@routes.add("GET", "/ready", allow_anyone, answer=schemas.Health)
async def ready(context: RequestContext) -> schemas.Health:
    """The server can take messages: its storage is writable, and it is not shutting down."""
    await context.engine.check_ready()
    return schemas.Health()


async def require_metrics_token(context: RequestContext) -> None:
    variable_name = context.engine.settings.server.metrics_token_env
    if not (
        variable_name
        and hmac.compare_digest(
            (context.bearer_token or "").encode(), read_secret(variable_name).encode()
        )
    ):
        raise build_unauthorized_error(
            "Metrics need the token that server.metrics_token_env names."
        )


@routes.add("GET", "/metrics", require_metrics_token, answer="text/plain")
async def prometheus(context: RequestContext) -> Response:
    """This server's metrics, for Prometheus."""
    for queue_name, queue_size in context.engine.get_queue_sizes().items():
        metrics.IN_PROGRESS.labels(queue_name).set(queue_size)
    return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)


@routes.add("GET", "/openapi.json", allow_anyone, answer=dict[str, Any])
async def openapi(context: RequestContext) -> dict[str, Any]:
    """This description."""
    return build_openapi_document(
        [endpoint for surface in API for endpoint in surface.endpoints], context.base_url
    )
