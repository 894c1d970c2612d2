"""`[agents.NAME.access]` and `[agents.NAME.page]`: access control and the chat page."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from vaiven.core.settings.base import SettingsTable
from vaiven.core.settings.origins import normalize_origin


def get_origin(url: str) -> str:
    """Return the origin of `url`, as a browser serializes it in the `Origin` header."""
    url_parts = urlsplit(url.lower())
    default_port = ":443" if url_parts.scheme == "https" else ":80"
    return f"{url_parts.scheme}://{url_parts.netloc.removesuffix(default_port)}"


class AccessSettings(SettingsTable):
    anonymous: bool = False
    """Let visitors in without a token from your site."""
    origins: tuple[Annotated[str, AfterValidator(normalize_origin)], ...] = ()
    """Other sites whose pages may use the widget or the API. `https://*.shop.example` allows
    every subdomain."""
    token_hours: float = Field(24, gt=0)
    """How long a token for a signed-in user lasts. An anonymous visitor's lasts 30 days."""
    visitor_per_minute: int = Field(30, gt=0)
    """Maximum messages, uploads and new conversations per minute, for one visitor."""
    address_per_minute: int = Field(120, gt=0)
    """The same limit, also counting new visitors, for all anonymous visitors at one IP address."""
    anonymous_per_day: int = Field(5000, gt=0)
    """Maximum messages and uploads per day, across the agent's anonymous visitors."""
    anonymous_mb_per_day: int = Field(5000, gt=0, le=1_000_000)
    """Maximum megabytes uploaded per day, across the agent's anonymous visitors."""


class PageSettings(SettingsTable):
    title: str | None = None
    """Absent: the agent's name."""
    greeting: str = ""
    """Shown above an empty conversation."""
    starters: tuple[str, ...] = ()
    """Suggested questions that a user can send with one tap."""
    privacy_notice: str = ""
    """Shown on the page, and sent at first contact in a messaging app."""
    accent: str = Field("#0f766e", pattern=r"^#[0-9a-fA-F]{6}$")
    """The accent colour, as `#rrggbb`."""
