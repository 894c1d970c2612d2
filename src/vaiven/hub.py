"""Downloads model files from Hugging Face and caches converted models."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from vaiven.core.errors import ServiceError

type ProgressCallback = Callable[[int, int], None]
"""Called with the downloaded and the total byte counts."""

_download_directory: ContextVar[Path | None] = ContextVar("originals", default=None)
"""The temporary download directory while `get_or_build_model` runs its `build` function."""
_MAX_TIMEOUT_SECONDS = 86_400


def get_cache_directory() -> Path:
    """Return `VAIVEN_CACHE` if it is set, otherwise `vaiven` in the user's cache directory."""
    if configured_path := os.environ.get("VAIVEN_CACHE"):
        return Path(configured_path).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "vaiven"


def download_file(repo: str, filename: str, on_progress: ProgressCallback | None = None) -> Path:
    """Return the local path of `filename` in `repo`. Blocks to download it if it is not cached."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # Some mirrors ask for a timeout of decades, which overflows the HTTP client's `epoll` call.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    with _convert_hub_errors(repo, filename):
        for cache in (None, _download_directory.get()):
            if isinstance(cached_path := try_to_load_from_cache(repo, filename, cache), str):
                return Path(cached_path)
        bar_class = _create_progress_bar_class(on_progress) if on_progress else None
        return Path(
            hf_hub_download(
                repo,
                filename,
                cache_dir=_download_directory.get(),
                token=False,
                tqdm_class=bar_class,
            )
        )


def list_repo_files(repo: str) -> list[str]:
    """List the file names in `repo`. Always makes a network request."""
    from huggingface_hub import HfApi

    with _convert_hub_errors(repo, "the list of files"):
        return [file.rfilename for file in HfApi(token=False).model_info(repo).siblings or ()]


def get_or_build_model(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache directory `name`, calling `build` to populate it if it is missing. Blocks.

    Files that `build` fetches with `download_file`, in its own thread, are deleted on success, so
    it must copy those that it needs. On failure they are kept for the next attempt.
    """
    from filelock import FileLock

    model_directory = get_cache_directory() / name.replace("/", "--").replace(":", "--")
    if model_directory.is_dir():
        return model_directory
    work_directory = model_directory.with_name(f"{model_directory.name}.partial")
    try:
        model_directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(model_directory.with_name(f"{model_directory.name}.lock")):
            if not model_directory.is_dir():
                _run_build(work_directory, build).rename(model_directory)
                shutil.rmtree(work_directory, ignore_errors=True)
    except OSError as error:
        message = f"The model {name} could not be prepared."
        raise ServiceError("model_unavailable", message, str(error)) from error
    return model_directory


def _run_build(work_directory: Path, build: Callable[[Path], None]) -> Path:
    output_directory = work_directory / "result"
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    token = _download_directory.set(work_directory / "originals")
    try:
        build(output_directory)
    finally:
        _download_directory.reset(token)
    return output_directory


def _create_progress_bar_class(on_progress: ProgressCallback) -> Any:
    from huggingface_hub.utils.tqdm import tqdm

    reported_bytes = 0

    class ProgressBar(tqdm):
        # tqdm does not count when there is no terminal, so this class does.
        def __init__(self, *args: Any, **options: Any) -> None:
            self.downloaded_bytes = options.get("initial") or 0
            super().__init__(*args, **options)  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> Any:
            nonlocal reported_bytes
            self.downloaded_bytes += int(n or 0)
            # A Xet download has two bars, and a restarted download's count decreases.
            if self.total and self.downloaded_bytes > reported_bytes:
                reported_bytes = self.downloaded_bytes
                on_progress(min(reported_bytes, int(self.total)), int(self.total))
            return super().update(n)

    return ProgressBar


@contextmanager
def _convert_hub_errors(repo: str, resource: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:
        retryable = False
        match error:
            case errors.GatedRepoError():
                cause = "it needs a Hugging Face login; download it yourself and give its path"
            case errors.RepositoryNotFoundError() | errors.HFValidationError():
                cause = "Hugging Face has no public repository of that name"
            case errors.RemoteEntryNotFoundError():
                cause = f"it has no file {resource}"
            case errors.HfHubHTTPError():
                cause = f"Hugging Face answered {error.response.status_code}"
                retryable = error.response.status_code == 429 or error.response.status_code >= 500
            case OSError(strerror=str(reason)) if not isinstance(error, ConnectionError):
                cause = f"it could not be saved ({reason})"
            case _:
                cause, retryable = "Hugging Face could not be reached, or refused", True
        message = f"The model {repo} could not be downloaded: {cause}."
        detail = f"{resource}: {type(error).__name__}"
        raise ServiceError("model_unavailable", message, detail, retryable) from error
