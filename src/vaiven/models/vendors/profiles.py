"""Each vendor's base URL, default capabilities, limits and model metadata parser."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vaiven.core.errors import SettingsError
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.models import ModelSettings
from vaiven.models.discovery import ProbeResult, get_nested, pick_token_count


@dataclass(frozen=True, slots=True)
class VendorProfile:
    base_url: str
    """In the form that the SDK expects."""
    version_path: str
    """The part of the path that its SDK adds."""
    build_headers: Callable[[str], dict[str, str]]
    default_capabilities: ModelCapabilities
    input_types: tuple[str, ...]
    output_types: tuple[str, ...]
    parse_model_info: Callable[[Any], ProbeResult] | None

    def get_base_url(self, settings: ModelSettings) -> str:
        return (settings.base_url or self.base_url).rstrip("/").removesuffix(self.version_path)


def _parse_anthropic_info(info: Any) -> ProbeResult:
    input_types = None
    if get_nested(info, "capabilities"):
        fields = {"image": "image_input", "document": "pdf_input"}
        input_types = tuple(
            k for k, f in fields.items() if get_nested(info, "capabilities", f, "supported")
        )
    return ProbeResult(
        "anthropic", input_types, pick_token_count(get_nested(info, "max_input_tokens"))
    )


def _parse_google_info(info: Any) -> ProbeResult:
    return ProbeResult(
        "google", context_tokens=pick_token_count(get_nested(info, "inputTokenLimit"))
    )


# Vendor limits apply to the encoded request: Base64 adds a third, and the text counts too.
VENDORS = {
    "openai": VendorProfile(
        "https://api.openai.com/v1",
        "",
        lambda key: {"Authorization": f"Bearer {key}"},
        ModelCapabilities(
            frozenset({"jpeg", "png", "webp", "pdf"}),  # It rejects animated GIFs.
            context_tokens=128_000,
            calls_tools=True,
            max_image_bytes=15_000_000,
            max_request_bytes=36_000_000,
        ),
        ("image", "audio", "document"),
        ("image", "audio"),
        None,
    ),
    "anthropic": VendorProfile(
        "https://api.anthropic.com",
        "/v1",
        lambda key: {"x-api-key": key, "anthropic-version": "2023-06-01"},
        ModelCapabilities(
            frozenset({"jpeg", "png", "webp", "gif", "pdf"}),
            context_tokens=200_000,
            calls_tools=True,
            max_image_bytes=7_500_000,
            max_image_side=2000,
            max_request_bytes=23_000_000,
        ),
        ("image", "document"),
        (),
        _parse_anthropic_info,
    ),
    "google": VendorProfile(
        "https://generativelanguage.googleapis.com",
        "/v1beta",
        lambda key: {"x-goog-api-key": key},
        ModelCapabilities(
            frozenset({"jpeg", "png", "webp", "heic", "pdf"})
            | {"wav", "mp3", "aiff", "aac", "ogg", "flac"}
            | {"mp4", "mov", "webm"},
            context_tokens=128_000,
            calls_tools=True,
            max_image_bytes=14_000_000,
            max_image_side=3072,
            max_pdf_pages=1000,
            max_request_bytes=14_000_000,
        ),
        ("image", "audio", "video", "document"),
        ("image", "audio"),
        _parse_google_info,
    ),
}


def validate_vendor_settings(name: str, settings: ModelSettings) -> None:
    vendor = VENDORS[settings.provider]
    for key, verb, requested_types, supported_types in (
        ("accepts", "take", settings.accepts or (), vendor.input_types),
        ("produces", "make", settings.produces, vendor.output_types),
    ):
        for file_type in requested_types:
            if file_type not in supported_types:
                cause = f"{settings.provider} models do not {verb} {file_type}"
                raise SettingsError(f'models.{name}.{key}: {cause}; remove "{file_type}"')
    if settings.provider == "anthropic" and (settings.temperature or 0) > 1:
        raise SettingsError(f"models.{name}.temperature: anthropic takes a number from 0 to 1")
    if "image" in settings.produces and is_openai_audio(settings):
        raise SettingsError(f'models.{name}.produces: audio models make no images; remove "image"')


def is_openai_audio(settings: ModelSettings) -> bool:
    """OpenAI's audio models answer only on Chat Completions."""
    return settings.provider == "openai" and "audio" in (
        *(settings.accepts or ()),
        *settings.produces,
    )
