"""`/chat/{agent}`, `/widget.js` and `/`."""

import base64
import hashlib
from html import escape
from string import Template

from starlette.responses import HTMLResponse, RedirectResponse, Response

from vaiven.core.settings.access import get_origin
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, allow_anyone, build_page_headers
from vaiven.surfaces.page import assets

routes = Routes()

_STYLE = (
    "html,body{height:100%;margin:0;overflow:hidden;color-scheme:light dark}"
    "vaiven-chat{position:fixed;inset:0}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_PAGE = Template("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport"
  content="width=device-width,initial-scale=1,viewport-fit=cover,interactive-widget=resizes-content">
<meta name="robots" content="noindex">
<title>$agent</title>
<link rel="icon" href="../icon.svg">
<style>$style</style>
<script src="../widget.js" defer></script>
<main>
<vaiven-chat agent="$agent" page$missing></vaiven-chat>
<noscript>This chat needs JavaScript.</noscript>
</main>
</html>
""")


@routes.add("GET", "/", allow_anyone)
async def redirect_to_chat(context: RequestContext) -> Response:
    return RedirectResponse(f"chat/{next(iter(context.engine.settings.agents))}")


@routes.add("GET", "/chat/{agent}", allow_anyone)
async def get_chat_page(context: RequestContext) -> Response:
    """Return the same HTML for every agent: an agent's details require a token."""
    name = context.request.path_params["agent"]
    agent = context.engine.settings.agents.get(name)
    policy = (
        "default-src 'none'",
        "script-src 'self'",
        f"style-src 'sha256-{_STYLE_HASH}'",
        "connect-src 'self'",
        # An image in a reply is loaded from its own origin, when the user requests it.
        "img-src *",
        f"media-src 'self' {get_origin(context.base_url)}",
        "base-uri 'none'",
        "form-action 'none'",
        " ".join(["frame-ancestors 'self'", *(agent.access.origins if agent else ())]),
        "require-trusted-types-for 'script'",
        "trusted-types vaiven",
    )
    page = _PAGE.substitute(agent=escape(name), style=_STYLE, missing="" if agent else " missing")
    return HTMLResponse(page, 200 if agent else 404, build_page_headers(policy))


@routes.add("GET", "/chat/{agent}/launcher", allow_anyone)
async def get_launcher_settings(context: RequestContext) -> dict[str, str]:
    """Return what a closed widget needs, so that a page view creates no visitor."""
    agent = context.engine.get_agent(context.request.path_params["agent"])
    context.check_origin(agent.name)
    return {"accent": agent.settings.page.accent}


@routes.add("GET", "/widget.js", allow_anyone)
async def get_widget_script(context: RequestContext) -> Response:
    return assets.load_widget().build_response(context.request)


@routes.add("GET", "/widget-es.js", allow_anyone)
async def get_spanish_module(context: RequestContext) -> Response:
    response = assets.load_spanish_module().build_response(context.request)
    # A module import needs CORS, and an unlisted origin must get its error in Spanish too.
    response.headers["access-control-allow-origin"] = "*"
    return response


@routes.add("GET", "/icon.svg", allow_anyone)
async def get_icon(context: RequestContext) -> Response:
    return assets.load_icon().build_response(context.request)
