"""`/console` and its static files. They hold no data, so they need no token."""

from functools import cache
from pathlib import Path

from starlette.responses import HTMLResponse, Response

from vaiven.core.settings.access import get_origin
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, allow_anyone, build_page_headers
from vaiven.surfaces.page.assets import Asset, build_bundle

routes = Routes()

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_STYLESHEETS = ("base.css", "settings.css", "conversations.css")
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta name="robots" content="noindex">
<title>Vaivén console</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="console/console.css">
<script src="widget.js" defer></script>
<script src="console/console.js" defer></script>
<body><noscript>The console needs JavaScript.</noscript></body>
</html>
"""


@routes.add("GET", "/console", allow_anyone)
async def get_console_page(context: RequestContext) -> Response:
    context.check_not_forwarded()
    file_origin = get_origin(context.base_url)
    policy = (
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "connect-src 'self'",
        f"img-src 'self' {file_origin}",
        f"media-src 'self' blob: {file_origin}",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",
        "trusted-types vaiven",
    )
    return HTMLResponse(_PAGE, headers=build_page_headers(policy))


@routes.add("GET", "/console/console.js", allow_anyone)
async def get_script(context: RequestContext) -> Response:
    return _load_script().build_response(context.request)


@routes.add("GET", "/console/console.css", allow_anyone)
async def get_stylesheet(context: RequestContext) -> Response:
    return _load_stylesheet().build_response(context.request)


@cache
def _load_script() -> Asset:
    return Asset.from_text(build_bundle(_STATIC_DIRECTORY / "console.js"), "text/javascript")


@cache
def _load_stylesheet() -> Asset:
    return Asset.from_text(
        "".join((_STATIC_DIRECTORY / name).read_text("utf-8") for name in _STYLESHEETS), "text/css"
    )
