"""A vendor's chat model. Its libraries take seconds to import, so they load in the background."""

import asyncio
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

from vaiven.core.errors import ServiceError
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.parts import Notice
from vaiven.core.settings.models import ModelSettings
from vaiven.models.base import ChatModel, Prompt, ResponseChunk
from vaiven.models.compatible.model import CompatibleModel
from vaiven.models.connection import ConnectionPool
from vaiven.models.discovery import PROBE_TIMEOUT_SECONDS, CapabilityCache, ProbeResult
from vaiven.models.reasoning_mode import ReasoningMode
from vaiven.models.vendors.profiles import VENDORS, is_openai_audio, validate_vendor_settings
from vaiven.tasks import await_shielded

if TYPE_CHECKING:
    from vaiven.models.vendors.adapter import VendorAdapter

# Concurrent imports of one package can see partially initialized modules.
_import_lock = threading.Lock()


def open_vendor_model(name: str, settings: ModelSettings, api_key: str) -> ChatModel:
    validate_vendor_settings(name, settings)
    if not is_openai_audio(settings):
        return VendorModel(name, settings, api_key)
    vendor = VENDORS["openai"]
    settings = settings.model_copy(update={"base_url": vendor.get_base_url(settings)})
    default_capabilities = replace(vendor.default_capabilities, formats=frozenset({"wav", "mp3"}))
    return CompatibleModel(name, settings, api_key, default_capabilities)


class VendorModel:
    def __init__(self, name: str, settings: ModelSettings, api_key: str) -> None:
        self._name, self._settings, self._api_key = name, settings, api_key
        self._vendor = VENDORS[settings.provider]
        self._base_url = self._vendor.get_base_url(settings)
        self._connections = ConnectionPool(name, self._base_url, settings.timeout_seconds)
        self._capability_cache = CapabilityCache(
            settings, self._vendor.default_capabilities, self._probe_server
        )
        self.reasoning_mode = ReasoningMode(name, settings.reasons_first)
        self._adapter_future: asyncio.Future[VendorAdapter] | None = None

    async def get_capabilities(self, refresh: bool = False) -> ModelCapabilities:
        return await self._capability_cache.get_capabilities(refresh)

    def get_status_notice(self) -> Notice | None:
        return None

    async def start(self) -> None:
        self._capability_cache.start_probe()
        self._get_adapter()

    async def stream(self, prompt: Prompt) -> AsyncGenerator[ResponseChunk]:
        adapter = await await_shielded(self._get_adapter())
        async with aclosing(adapter.stream(prompt)) as chunks:
            try:
                async for chunk in chunks:
                    yield chunk
            except ServiceError as error:
                self._capability_cache.record_media_limit(error)
                raise

    async def close(self) -> None:
        self._adapter_future = None
        await self._capability_cache.close()
        await self._connections.close()

    def _get_adapter(self) -> asyncio.Future[VendorAdapter]:
        if self._adapter_future is None:
            self._adapter_future = asyncio.get_running_loop().run_in_executor(
                None, self._load_adapter
            )
        return self._adapter_future

    def _load_adapter(self) -> VendorAdapter:
        with _import_lock:
            from vaiven.models.vendors.adapter import VendorAdapter

            return VendorAdapter(
                self._name, self._settings, self._api_key, self._connections, self.reasoning_mode
            )

    async def _probe_server(self) -> ProbeResult:
        vendor = self._vendor
        if vendor.parse_model_info is None:
            return ProbeResult()
        model = (self._settings.name or "").removeprefix("models/")
        url = f"{self._base_url}{vendor.version_path}/models/{model}"
        info = await self._connections.fetch_json(
            url, vendor.build_headers(self._api_key), PROBE_TIMEOUT_SECONDS
        )
        return ProbeResult(is_final=False) if info is None else vendor.parse_model_info(info)
