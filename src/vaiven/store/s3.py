"""Blobs in an S3 bucket, cached locally while in use because readers and downloads need a path."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from vaiven.core.records import generate_id
from vaiven.core.settings.server import StorageSettings
from vaiven.environment import read_secret
from vaiven.store.blobs import LocalBlobStore


@contextmanager
def _translate_s3_errors() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(f"S3: {str(error).splitlines()[0]}") from error


class S3BlobStore:
    def __init__(self, settings: StorageSettings, scratch_directory: Path) -> None:
        endpoint = {"endpoint": settings.s3_endpoint} if settings.s3_endpoint else {}
        self._bucket = S3Store.from_url(
            str(settings.files),
            region=settings.s3_region,
            access_key_id=read_secret(settings.s3_access_key_env),
            secret_access_key=read_secret(settings.s3_secret_key_env),
            client_options={"allow_http": str(settings.s3_endpoint).startswith("http:")},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)},
            **endpoint,  # type: ignore[arg-type]
        )
        self._cache_directory = scratch_directory / "copies"
        self._cache = LocalBlobStore(self._cache_directory)
        self._last_used: dict[str, float] = {}

    async def put_blob(self, key: str, source: Path) -> None:
        with _translate_s3_errors():
            await self._bucket.put_async(key, source)
        self._add_to_cache(key, source)

    async def get_path(self, key: str) -> Path:
        if key in self._last_used:
            self._last_used[key] = time.monotonic()
        else:
            download_path = self._cache_directory.parent / generate_id()
            try:
                with _translate_s3_errors(), download_path.open("wb") as target:
                    async for chunk in (await self._bucket.get_async(key)).stream(2**20):
                        await asyncio.to_thread(target.write, chunk)
                self._add_to_cache(key, download_path)
            finally:
                download_path.unlink(missing_ok=True)
        return await self._cache.get_path(key)

    async def delete_blobs(self, conversation_id: str, file_id: str = "") -> None:
        with _translate_s3_errors():
            entries = await self._bucket.list(conversation_id).collect_async()
            if keys := [
                entry["path"]
                for entry in entries
                if entry["path"].startswith(f"{conversation_id}/{file_id}")
            ]:
                await self._bucket.delete_async(keys)
        for key in keys:
            self._last_used.pop(key, None)
        await self._cache.delete_blobs(conversation_id, file_id)

    async def evict_cache(self, unused_seconds: float) -> None:
        unused_since = time.monotonic() - unused_seconds
        for key in [key for key, used_at in self._last_used.items() if used_at < unused_since]:
            del self._last_used[key]
            (self._cache_directory / key).unlink(missing_ok=True)
        for directory in list(self._cache_directory.glob("*")):
            with suppress(OSError):
                directory.rmdir()  # Fails unless the directory is empty.

    def _add_to_cache(self, key: str, source: Path) -> None:
        cache_path = self._cache_directory / key
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        source.replace(cache_path)
        self._last_used[key] = time.monotonic()
