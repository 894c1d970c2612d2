"""`[models.NAME]`: a chat model or a speech service."""

from typing import Literal, Self

from pydantic import Field, model_validator

from vaiven.core.settings.base import EnvName, SettingsTable, Url

Provider = Literal["local", "openai", "anthropic", "google", "openai-compatible"]


class ModelSettings(SettingsTable):
    provider: Provider
    """Who serves the model."""
    name: str | None = None
    """The model's name. For `local`: a GGUF file or a Hugging Face repository, or absent for
    the small default."""
    base_url: Url | None = None
    """The server's base URL. Required for `openai-compatible`."""
    api_key_env: EnvName | None = None
    """The environment variable that holds the key. No other variable is read."""
    accepts: tuple[Literal["image", "audio", "video", "document"], ...] | None = None
    """Input types besides text. Absent: what its server reports, or the vendor's default."""
    produces: tuple[Literal["image", "audio"], ...] = ()
    """Output types to request besides text."""
    voice: str | None = None
    """The voice of a model that produces audio."""
    voices: tuple[str, ...] | None = None
    """The voices of a speech service whose server does not list them."""
    calls_tools: bool | None = None
    """Whether it can call tools. Absent: what its server reports, or the vendor's default."""
    reasons_first: bool = False
    """Whether replies begin inside a `<think>` block that the chat template opened, on a server
    that does not set reasoning apart. Text is then held back until `</think>`. Otherwise this is
    detected from the first reply, whose draft is withdrawn."""
    context_tokens: int | None = Field(None, ge=512)
    """The context size. Absent: what its server reports, or 4,096 for a compatible server."""
    max_output_tokens: int | None = Field(None, gt=0)
    """The maximum reply length, in tokens."""
    temperature: float | None = Field(None, ge=0, le=2)
    """Absent: the server's default."""
    timeout_seconds: float = Field(120, gt=0)
    """The timeout for content before or during a reply. Heartbeats do not count."""

    @model_validator(mode="after")
    def _validate_provider_keys(self) -> Self:
        if self.provider != "local" and not self.name:
            raise ValueError('add name = "..." with the name that the provider gives the model')
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError('add base_url, such as "http://127.0.0.1:11434/v1"')
        if self.provider in ("openai", "anthropic", "google") and not self.api_key_env:
            raise ValueError('add api_key_env = "..." with the variable that holds the key')
        return self
