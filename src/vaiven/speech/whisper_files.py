"""Converts a Whisper model from Transformers to CTranslate2 format, without torch."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from vaiven import hub
from vaiven.core.errors import ServiceError
from vaiven.workers import notify_service

DEFAULT_MODEL = "openai/whisper-base"


def prepare_model(name: str, quantization: str = "int8") -> Path:
    """Return the converted model's directory for `name`, a repository or a path. Blocks."""
    source = Path(name).expanduser()
    if (source / "model.bin").is_file():
        return source
    fetch: Callable[[str], Path] = partial(_download_file, name)
    if source.is_dir():
        if not (weights := source / "model.safetensors").is_file():
            raise _build_model_error(f"{source} has neither model.safetensors nor model.bin")
        version = f"{weights.resolve()} {weights.stat().st_mtime_ns}"
        name, fetch = f"whisper-{sha256(version.encode()).hexdigest()[:12]}", source.joinpath
    return hub.get_or_build_model(
        f"{name}-{quantization}", partial(_convert_model, fetch, quantization)
    )


def _download_file(repo: str, filename: str) -> Path:
    return hub.download_file(repo, filename, partial(notify_service, "progress"))


def _build_model_error(detail: str) -> ServiceError:
    return ServiceError("model_unavailable", "The speech model could not be loaded.", detail)


def _convert_model(fetch: Callable[[str], Path], quantization: str, output_directory: Path) -> None:
    import ml_dtypes  # noqa: F401 (registers bfloat16 with numpy)
    from ctranslate2.specs import WhisperSpec
    from safetensors import safe_open

    config = json.loads(fetch("config.json").read_bytes())
    if config.get("model_type") != "whisper":
        raise _build_model_error(
            "config.json does not describe a Whisper model in Transformers format"
        )
    spec = WhisperSpec(
        *(
            config[f"{stack}_{size}"]
            for stack in _STACK_NAMES
            for size in ("layers", "attention_heads")
        )
    )
    generation_config = json.loads(fetch("generation_config.json").read_bytes())
    spec.config.suppress_ids = generation_config["suppress_tokens"]
    spec.config.suppress_ids_begin = generation_config["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation_config.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation_config.get("alignment_heads", [])
    spec.register_vocabulary(_load_vocabulary(fetch("tokenizer.json"), config["vocab_size"]))
    with safe_open(fetch("model.safetensors"), "numpy") as tensors:
        _load_weights(spec, lambda name: tensors.get_tensor(f"model.{name}").astype("float32"))
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(output_directory))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copyfile(fetch(name), output_directory / name)


_STACK_NAMES = ("encoder", "decoder")


def _load_vocabulary(tokenizer_path: Path, vocabulary_size: int) -> list[str]:
    from tokenizers import Tokenizer

    ids = Tokenizer.from_file(str(tokenizer_path)).get_vocab(with_added_tokens=True)
    tokens = sorted(ids, key=ids.__getitem__)
    return tokens + [f"<|{index * 0.02:.2f}|>" for index in range(vocabulary_size - len(tokens))]


def _load_weights(spec: Any, get_tensor: Callable[[str], Any]) -> None:
    import numpy as np

    def load_linear(target: Any, *names: str) -> None:
        weights = [get_tensor(f"{name}.weight") for name in names]
        biases = [
            np.zeros(len(weight), np.float32)
            if name.endswith("k_proj")
            else get_tensor(f"{name}.bias")
            for name, weight in zip(names, weights, strict=True)
        ]
        target.weight, target.bias = np.concatenate(weights), np.concatenate(biases)

    def load_layer_norm(target: Any, name: str) -> None:
        target.gamma, target.beta = get_tensor(f"{name}.weight"), get_tensor(f"{name}.bias")

    def load_attention(target: Any, name: str, *groups: str) -> None:
        load_layer_norm(target.layer_norm, f"{name}_layer_norm")
        for fused, group in zip(target.linear, (*groups, "out"), strict=True):
            load_linear(fused, *(f"{name}.{part}_proj" for part in group.split()))

    for name in _STACK_NAMES:
        stack = getattr(spec, name)
        stack.position_encodings.encodings = get_tensor(f"{name}.embed_positions.weight")
        load_layer_norm(stack.layer_norm, f"{name}.layer_norm")
        for index, layer in enumerate(stack.layer):
            prefix = f"{name}.layers.{index}"
            load_attention(layer.self_attention, f"{prefix}.self_attn", "q k v")
            if name == "decoder":
                load_attention(layer.attention, f"{prefix}.encoder_attn", "q", "k v")
            load_layer_norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
            load_linear(layer.ffn.linear_0, f"{prefix}.fc1")
            load_linear(layer.ffn.linear_1, f"{prefix}.fc2")
    load_linear(spec.encoder.conv1, "encoder.conv1")
    load_linear(spec.encoder.conv2, "encoder.conv2")
    embeddings = get_tensor("decoder.embed_tokens.weight")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings
