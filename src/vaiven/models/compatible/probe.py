"""Probes a compatible server's metadata endpoints for a model's capabilities."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from vaiven.models.connection import ConnectionPool
from vaiven.models.discovery import PROBE_TIMEOUT_SECONDS, ProbeResult, get_nested, pick_token_count

_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
_FILE_TYPES_BY_MODALITY = {
    "vision": "image",
    "image": "image",
    "audio": "audio",
    "video": "video",
    "file": "document",
}


async def list_models(
    connections: ConnectionPool, base_url: str, headers: Mapping[str, str]
) -> Any:
    return await connections.fetch_json(f"{base_url}/models", headers, PROBE_TIMEOUT_SECONDS)


async def probe_server(
    connections: ConnectionPool, base_url: str, headers: Mapping[str, str], model: str
) -> ProbeResult:
    root_url = base_url.removesuffix("/v1")
    listing, properties, model_details = await asyncio.gather(
        list_models(connections, base_url, headers),
        connections.fetch_json(f"{root_url}/props", headers, PROBE_TIMEOUT_SECONDS),
        connections.fetch_json(
            f"{root_url}/api/show", headers, PROBE_TIMEOUT_SECONDS, {"model": model}
        ),
    )
    # Check llama.cpp first: it also serves an incomplete copy of Ollama's `/api/show`.
    if pick_token_count(get_nested(properties, "default_generation_settings", "n_ctx")):
        return _parse_llama_cpp_properties(properties)
    if isinstance(get_nested(model_details, "capabilities"), list):
        is_remote = (
            get_nested(model_details, "remote_host") or urlsplit(base_url).hostname == "ollama.com"
        )
        if is_remote or model.endswith((":cloud", "-cloud")):
            return _parse_ollama_details(model_details, _get_trained_context(model_details))
        running_models = await connections.fetch_json(f"{root_url}/api/ps", headers, 1)
        return _parse_ollama_details(
            model_details, _get_serving_context(model_details, running_models, model)
        )
    entry = _find_entry(_as_list(get_nested(listing, "data")), model)
    probe_result = _parse_model_entry(entry) if entry else ProbeResult(is_final=listing is not None)
    if listing is None or probe_result.context_tokens:
        return probe_result
    native_listing = await connections.fetch_json(
        f"{root_url}/api/v1/models", headers, PROBE_TIMEOUT_SECONDS
    )
    return _parse_lm_studio_listing(native_listing, model) or probe_result


def _find_entry(entries: list[Any], model: str) -> Any:
    """OpenRouter lists some variants (`:free`), but not its routing suffixes (`:nitro`)."""
    names = [model]
    while ":" in names[-1]:
        names.append(names[-1].rpartition(":")[0])
    matches = (
        entry
        for name in names
        for entry in entries
        if name == get_nested(entry, "id") or name in _as_list(get_nested(entry, "aliases"))
    )
    return next(matches, None)


def _parse_llama_cpp_properties(properties: Any) -> ProbeResult:
    supports_tools = get_nested(properties, "chat_template_caps", "supports_tool_calls")
    return ProbeResult(
        "llama.cpp",
        _to_file_types(
            [name for name in _FILE_TYPES_BY_MODALITY if get_nested(properties, "modalities", name)]
        ),
        get_nested(properties, "default_generation_settings", "n_ctx"),
        supports_tools if isinstance(supports_tools, bool) else None,
    )


def _get_serving_context(model_details: Any, running_models: Any, model: str) -> int | None:
    # The size in `model_info` is what the model was trained for. Ollama cuts at the size loaded.
    loaded_context_sizes = [
        get_nested(entry, "context_length")
        for entry in _as_list(get_nested(running_models, "models"))
        if get_nested(entry, "name") in (model, f"{model}:latest")
    ]
    num_ctx_match = re.search(
        r"^num_ctx\s+(\d{1,9})", str(get_nested(model_details, "parameters")), re.MULTILINE
    )
    return pick_token_count(
        *loaded_context_sizes,
        get_nested(model_details, "serving_context_length"),
        num_ctx_match and int(num_ctx_match[1]),
    )


def _get_trained_context(model_details: Any) -> int | None:
    """Ollama's cloud serves a model at its full size."""
    architecture = get_nested(model_details, "model_info", "general.architecture")
    return pick_token_count(
        get_nested(model_details, "model_info", f"{architecture}.context_length")
    )


def _parse_ollama_details(model_details: Any, context_tokens: int | None) -> ProbeResult:
    capabilities = model_details["capabilities"]
    input_types = _to_file_types([name for name in capabilities if name in ("vision", "audio")])
    return ProbeResult(
        "ollama",
        input_types,
        context_tokens,
        "tools" in capabilities,
        is_final=context_tokens is not None,
    )


def _parse_lm_studio_listing(listing: Any, model: str) -> ProbeResult | None:
    """`max_context_length` is ignored: a model is loaded with less, often 4,096 tokens."""
    for entry in _as_list(get_nested(listing, "models")):
        instances = _as_list(get_nested(entry, "loaded_instances"))
        named_instances = [
            instance for instance in instances if get_nested(instance, "id") == model
        ]
        if named_instances or model in (
            get_nested(entry, "key"),
            *_as_list(get_nested(entry, "variants")),
        ):
            context_tokens = pick_token_count(
                *(get_nested(i, "config", "context_length") for i in named_instances or instances)
            )
            input_types = ("image",) if get_nested(entry, "capabilities", "vision") else ()
            calls_tools = bool(get_nested(entry, "capabilities", "trained_for_tool_use"))
            return ProbeResult(
                "lm-studio",
                input_types,
                context_tokens,
                calls_tools,
                is_final=context_tokens is not None,
            )
    return None


def _parse_model_entry(entry: dict[str, Any]) -> ProbeResult:
    """Parse a `/models` entry. vLLM gives only the context size; OpenRouter and Mistral more."""
    modalities = get_nested(entry, "architecture", "input_modalities")
    parameters = entry.get("supported_parameters")
    calls_tools = "tools" in parameters if isinstance(parameters, list) else None
    if isinstance(function_calling := get_nested(entry, "capabilities", "function_calling"), bool):
        calls_tools = function_calling
        modalities = [
            name for name in ("vision", "audio") if get_nested(entry, "capabilities", name)
        ]
    max_images = entry.get("max_images")
    return ProbeResult(
        "llama.cpp" if entry.get("owned_by") == "llamacpp" else "listed",
        _to_file_types(modalities) if isinstance(modalities, list) else None,
        pick_token_count(
            get_nested(entry, "top_provider", "context_length"), *map(entry.get, _CONTEXT_FIELDS)
        ),
        calls_tools,
        max_images=max_images if isinstance(max_images, int) else None,
    )


def _to_file_types(modalities: list[Any]) -> tuple[str, ...]:
    return tuple(
        file_type for name, file_type in _FILE_TYPES_BY_MODALITY.items() if name in modalities
    )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
