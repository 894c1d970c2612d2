"""Builds each vendor's SDK client and Pydantic AI model. Slow: call it off the event loop."""

import logging
from typing import Any

import httpx2
from pydantic_ai.models import Model

from vaiven.core.settings.models import ModelSettings

# The transport adds the real key, so no SDK holds it or looks for one in the environment.
_PLACEHOLDER_KEY = "added-by-the-transport"


def build_model(
    settings: ModelSettings, base_url: str, transport: httpx2.AsyncBaseTransport
) -> Model:
    http_client = httpx2.AsyncClient(transport=transport, trust_env=False, timeout=None)
    builders = {
        "openai": _build_openai_model,
        "anthropic": _build_anthropic_model,
        "google": _build_google_model,
    }
    model = builders[settings.provider](settings, base_url, http_client)
    _ = model.profile  # Loads a table of models.
    for library in ("openai", "anthropic", "google_genai", "httpx2"):
        # Below this level they log whole requests.
        logging.getLogger(library).setLevel(logging.WARNING)
    return model


def build_request_settings(settings: ModelSettings) -> dict[str, Any]:
    options = {
        "max_tokens": settings.max_output_tokens,
        "temperature": settings.temperature,
        # OpenAI stores every request by default.
        "openai_store": False if settings.provider == "openai" else None,
    }
    return {name: value for name, value in options.items() if value is not None}


def _build_openai_model(
    settings: ModelSettings, base_url: str, http_client: httpx2.AsyncClient
) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(
        api_key=_PLACEHOLDER_KEY, base_url=base_url, http_client=http_client, max_retries=0
    )
    _ = client.responses  # Imported on first use.
    return OpenAIResponsesModel(settings.name or "", provider=OpenAIProvider(openai_client=client))


def _build_anthropic_model(
    settings: ModelSettings, base_url: str, http_client: httpx2.AsyncClient
) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(
        api_key=_PLACEHOLDER_KEY,
        base_url=base_url,
        http_client=http_client,
        max_retries=0,
        # Later versions of the API take no temperature.
        default_headers={} if settings.temperature is None else {"anthropic-version": "2023-06-01"},
    )
    _ = client.beta.messages  # Imported on first use.
    return AnthropicModel(settings.name or "", provider=AnthropicProvider(anthropic_client=client))


def _build_google_model(
    settings: ModelSettings, base_url: str, http_client: httpx2.AsyncClient
) -> Model:
    from google.genai.client import Client, DebugConfig
    from google.genai.types import HttpOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    client = Client(
        vertexai=False,
        api_key=_PLACEHOLDER_KEY,
        debug_config=DebugConfig(client_mode=None, replays_directory=None, replay_id=None),
        http_options=HttpOptions(
            base_url=base_url,
            api_version="v1beta",
            httpx_async_client=http_client,
            extra_body=_build_google_output_config(settings),
        ),
    )
    return GoogleModel(settings.name or "", provider=GoogleProvider(client=client))


def _build_google_output_config(settings: ModelSettings) -> dict[str, Any] | None:
    """Pydantic AI never asks Gemini for audio, and asks for images by the model's name."""
    if not settings.produces:
        return None
    config: dict[str, Any] = {"responseModalities": ["TEXT", "IMAGE"]}
    if "audio" in settings.produces:
        voice = {"prebuiltVoiceConfig": {"voiceName": settings.voice or "Kore"}}
        config = {"responseModalities": ["AUDIO"], "speechConfig": {"voiceConfig": voice}}
    return {"generationConfig": config}
