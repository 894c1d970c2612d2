"""Authentication for the console."""

from vaiven.engine.credentials import build_unauthorized_error
from vaiven.surfaces.http.request_context import RequestContext

API_PREFIX = "/console/api"


def build_console_link(base_url: str, token: str) -> str:
    """Put `token` in the fragment, which browsers never send, so that no proxy logs it."""
    return f"{base_url.rstrip('/')}/console#token={token}"


async def require_operator(context: RequestContext) -> None:
    context.check_not_forwarded()
    if not await context.engine.api_keys.is_console_token(context.bearer_token or ""):
        raise build_unauthorized_error(
            "This is not the console's token. `vaiven console` prints a new link."
        )
