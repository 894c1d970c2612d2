"""`[agents.NAME.channels]`: messaging apps and the reply webhook."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from vaiven.core.settings.base import EnvName, SettingsTable, Url


def _normalize_allowlist(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(str(entry) if isinstance(entry, int) else entry for entry in value)
    if value != "everyone":
        raise ValueError('write a list of users, or "everyone"')
    return value


Allowlist = Annotated[Literal["everyone"] | tuple[str, ...], BeforeValidator(_normalize_allowlist)]


class TelegramSettings(SettingsTable):
    token_env: EnvName
    """The variable that holds the bot's token."""
    allow: Allowlist
    """Who may write to the bot: a list of user ids, group ids and `@usernames`, or `everyone`."""
    receive: Literal["polling", "webhook"] = "polling"
    """How updates arrive. `webhook` needs `server.public_url`."""
    api_url: Url = "https://api.telegram.org"
    """The base URL of the Bot API."""


class WhatsAppSettings(SettingsTable):
    phone_number_id: str = Field(pattern=r"^[0-9]+$")
    """The id that Meta gives the business's number, which is not the number itself."""
    token_env: EnvName
    """The variable that holds the access token."""
    app_secret_env: EnvName
    """The variable that holds the app secret, with which Meta signs what it sends."""
    verify_token_env: EnvName
    """The variable that holds the verify token that you give Meta with the webhook URL."""
    allow: Allowlist
    """Who may write: a list of phone numbers with their country code and user ids, or
    `everyone`."""
    api_url: Url = "https://graph.facebook.com"
    """The base URL of the Graph API."""


class WebhookSettings(SettingsTable):
    url: Url
    """Where replies go when the GPTBots API is called with `response_mode` `webhook`."""
    secret_env: EnvName
    """The variable that holds the secret with which each delivery is signed."""
    authorization_env: EnvName | None = None
    """The variable that holds an `Authorization` header to send, such as `Bearer abc`."""


class ChannelSettings(SettingsTable):
    telegram: TelegramSettings | None = None
    """A Telegram bot."""
    whatsapp: WhatsAppSettings | None = None
    """A number on the WhatsApp Cloud API."""
    webhook: WebhookSettings | None = None
    """The receiver of the GPTBots API's webhook mode."""
