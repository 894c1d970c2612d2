"""Creates outgoing HTTP clients, all with the same proxy, cookie and certificate policy."""

from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

if TYPE_CHECKING:
    import aiohttp


def get_proxy_url(url: str) -> str | None:
    """Apply `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` to `url`. Loopback is never proxied.

    The libraries' own `trust_env` would also send credentials from .netrc.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or proxy_bypass(host):
        return None
    proxy_url = getproxies().get(parts.scheme)
    return f"http://{proxy_url}" if proxy_url and "://" not in proxy_url else proxy_url


def create_session(url: str, **options: Any) -> aiohttp.ClientSession:
    """Create a session for the host of `url`. It has no timeout unless `options` sets one."""
    import aiohttp

    options.setdefault("timeout", aiohttp.ClientTimeout())
    # A cookie must never pass from one user's request to another's.
    cookie_jar = aiohttp.DummyCookieJar()
    return aiohttp.ClientSession(proxy=get_proxy_url(url), cookie_jar=cookie_jar, **options)


def build_httpx_options(url: str) -> dict[str, Any]:
    """Build the client options for an SDK on httpx. Blocks while it loads certificates."""
    import httpx

    return {
        "proxy": get_proxy_url(url),
        "trust_env": False,
        "verify": httpx.create_ssl_context(),  # Reads SSL_CERT_FILE, which a proxy may need.
        "cookies": CookieJar(DefaultCookiePolicy(allowed_domains=())),
    }
