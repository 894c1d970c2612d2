"""Resolves a local model's `name` to a GGUF file on disk. Blocking."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from vaiven import hub
from vaiven.core.errors import ServiceError

_REPOSITORY = re.compile(r"(?P<repo>\w[\w.-]*/[\w.-]+)(?<!\.gguf)(:(?P<wanted>.+))?")
_SHARD = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_PREFERRED_QUANTIZATIONS = (
    "q4_k_m",
    "q4_k_s",
    "q5_k_m",
    "q4_0",
    "q6_k",
    "q8_0",
    "mxfp4",
    "f16",
    "bf16",
)
_CONVERTED_FILENAME = "model-q8_0.gguf"
_SELECTION_FILENAME = "chosen-file.txt"


def resolve_gguf_file(name: str, on_progress: hub.ProgressCallback) -> Path:
    """Resolve `name`: a GGUF file, a directory, or `owner/repo[:file or quantisation]`."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        return _resolve_directory(path.resolve())
    if not (match := _REPOSITORY.fullmatch(name)):
        message = f"The model {path.name} is neither a file nor a Hugging Face repository."
        raise ServiceError("model_unavailable", message, f"no file at {path.absolute()}")
    repo, variant = match["repo"], match["wanted"]

    def fetch_file(filename: str) -> Path:
        return hub.download_file(repo, filename, on_progress)

    def select_or_convert(cache_directory: Path) -> None:
        files = hub.list_repo_files(repo)
        if selected_file := select_gguf_file(repo, files, variant):
            (cache_directory / _SELECTION_FILENAME).write_text(selected_file, encoding="utf-8")
        else:
            _convert_model(repo, files, fetch_file, cache_directory)

    # The selection is cached, so that later starts need no network.
    cache_directory = hub.get_or_build_model(f"chat--{name}", select_or_convert)
    if (cache_directory / _CONVERTED_FILENAME).exists():
        return cache_directory / _CONVERTED_FILENAME
    first_shard, *_ = map(
        fetch_file, list_shards((cache_directory / _SELECTION_FILENAME).read_text(encoding="utf-8"))
    )
    return first_shard


def select_gguf_file(model: str, files: list[str], variant: str | None) -> str | None:
    """Select the GGUF file to load. Return None if there is none and `variant` is unset."""
    builds = sorted(
        (file for file in files if file.endswith(".gguf") and list_shards(file)[0] == file),
        key=lambda file: (len(file), file),
    )
    builds = [file for file in builds if not re.search("mmproj|imatrix", file.lower())]
    if variant in builds:
        return variant
    for tag in [variant.lower()] if variant else _PREFERRED_QUANTIZATIONS:
        for file in builds:
            if re.search(rf"(?<![a-z0-9]){re.escape(tag)}(?![a-z0-9_])", file.lower()):
                return file
    if variant:
        hint = f" It has: {', '.join(builds[:12])}." if builds else ""
        message = f"The model {model} has no GGUF file {variant}.{hint}"
        raise ServiceError("model_unavailable", message)
    return builds[0] if builds else None


def list_shards(file: str) -> list[str]:
    """List all shards of the build that contains `file`. llama.cpp needs only the first path."""
    if not (match := _SHARD.search(file)):
        return [file]
    stem, count = file[: match.start()], match[2]
    return [f"{stem}-{number:05}-of-{count}.gguf" for number in range(1, int(count) + 1)] or [file]


def _resolve_directory(source_directory: Path) -> Path:
    paths = sorted(file for file in source_directory.iterdir() if file.is_file())
    files = [file.name for file in paths]
    if selected_file := select_gguf_file(source_directory.name, files, None):
        return source_directory / selected_file
    file_stats = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in paths]
    fingerprint = hashlib.sha256(repr(file_stats).encode()).hexdigest()[:16]
    cache_directory = hub.get_or_build_model(
        f"chat--{source_directory.name}-{fingerprint}",
        lambda cache_directory: _convert_model(
            source_directory.name, files, source_directory.joinpath, cache_directory
        ),
    )
    return cache_directory / _CONVERTED_FILENAME


def _convert_model(
    model: str, files: list[str], fetch_file: Callable[[str], Path], cache_directory: Path
) -> None:
    from vaiven.models.local.convert import convert_to_gguf

    convert_to_gguf(model, files, fetch_file, cache_directory / _CONVERTED_FILENAME)
