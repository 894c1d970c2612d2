"""Converts a Llama-architecture safetensors model to a GGUF file, without torch.

Unsupported models are rejected before their weights are downloaded.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors import safe_open

from vaiven.core.errors import ServiceError

type Json = dict[str, Any]

_Q8 = gguf.GGMLQuantizationType.Q8_0
_REQUIRED_FILES = {"config.json", "tokenizer.json", "tokenizer_config.json"}


def convert_to_gguf(
    model: str, files: list[str], fetch_file: Callable[[str], Path], output_path: Path
) -> None:
    """Write the GGUF file to `output_path`. `fetch_file` returns the path of one of `files`."""

    def read_json(name: str) -> Json:
        document: Json = json.loads(fetch_file(name).read_bytes())
        return document

    if not _REQUIRED_FILES.issubset(files):
        raise _build_unsupported_error(
            model, "it has no GGUF file, and no configuration with a tokenizer"
        )
    config, tokenizer = read_json("config.json"), read_json("tokenizer.json")
    template = read_json("tokenizer_config.json").get("chat_template")
    if "chat_template.jinja" in files:
        template = fetch_file("chat_template.jinja").read_text(encoding="utf-8")
    if unsupported_reason := _find_unsupported_reason(config, tokenizer, template):
        raise _build_unsupported_error(model, unsupported_reason)
    if "model.safetensors.index.json" in files:
        shards = sorted(set(read_json("model.safetensors.index.json")["weight_map"].values()))
    else:
        shards = ["model.safetensors"]
    if not set(shards).issubset(files):
        raise _build_unsupported_error(model, "it has no safetensors weights")

    paths = [fetch_file(shard) for shard in shards]
    writer = gguf.GGUFWriter(output_path, "llama", use_temp_file=True)
    _add_metadata(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(str(template))
    for path in paths:
        _add_weights(writer, config, path, model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _build_unsupported_error(model: str, cause: str) -> ServiceError:
    message = f"The model {model} cannot be converted: {cause}. Name a GGUF build of it instead."
    return ServiceError("model_unavailable", message)


def _find_unsupported_reason(config: Json, tokenizer: Json, template: Any) -> str | None:
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if config.get("architectures") != ["LlamaForCausalLM"] or config.get("hidden_act") != "silu":
        return "it is not of the Llama architecture"
    if config.get("quantization_config") or config.get("attention_bias") or config.get("mlp_bias"):
        return "it is already quantised, or has bias weights"
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        return "it scales its position embeddings"
    if not _is_smollm_tokenizer(tokenizer):
        return "its tokenizer is not of SmolLM's kind"
    if not isinstance(template, str):
        return "it has no chat template"
    return None


def _is_smollm_tokenizer(tokenizer: Json) -> bool:
    """llama.cpp does not read a tokenizer's rules: it has them built in, by name."""
    match tokenizer:
        case {
            "model": {"type": "BPE"},
            "normalizer": None,
            "post_processor": None | {"type": "ByteLevel"},
            "pre_tokenizer": {
                "pretokenizers": [
                    {"type": "Digits", "individual_digits": True},
                    {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
                ]
            },
        }:
            return True
    return False


def _get_kv_head_count(config: Json) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _add_metadata(writer: gguf.GGUFWriter, config: Json) -> None:
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_get_kv_head_count(config))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10_000))


def _add_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    tokens = [f"[PAD{token_id}]" for token_id in range(config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for token, token_id in tokenizer["model"]["vocab"].items():
        tokens[token_id], types[token_id] = token, gguf.TokenType.NORMAL
    for added_token in tokenizer["added_tokens"]:
        token_type = (
            gguf.TokenType.CONTROL if added_token["special"] else gguf.TokenType.USER_DEFINED
        )
        tokens[added_token["id"]], types[added_token["id"]] = added_token["content"], token_type
    merges = tokenizer["model"]["merges"]
    eos_token_id = config["eos_token_id"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(eos_token_id[-1] if isinstance(eos_token_id, list) else eos_token_id)
    writer.add_add_bos_token(False)


def _add_weights(writer: gguf.GGUFWriter, config: Json, path: Path, model: str) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(path, framework="np") as weights:
        for name in weights.keys():  # noqa: SIM118  (not a dict)
            if name.endswith("rotary_emb.inv_freq"):
                continue
            if not (new_name := names.get_name(name, try_suffixes=(".weight",))):
                raise _build_unsupported_error(model, f"its weight {name} is unknown")
            tensor = weights.get_tensor(name).astype(np.float32)
            if name.endswith("q_proj.weight"):
                tensor = _interleave_rope_weights(tensor, config["num_attention_heads"])
            elif name.endswith("k_proj.weight"):
                tensor = _interleave_rope_weights(tensor, _get_kv_head_count(config))
            if tensor.ndim == 2 and tensor.shape[1] % gguf.GGML_QUANT_SIZES[_Q8][0] == 0:
                writer.add_tensor(new_name, gguf.quantize(tensor, _Q8), raw_dtype=_Q8)
            else:
                writer.add_tensor(new_name, tensor)


def _interleave_rope_weights(tensor: Any, head_count: int) -> Any:
    """Transformers rotates a head's two halves; llama.cpp rotates neighbouring pairs."""
    return tensor.reshape(head_count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
