"""A local chat model: llama.cpp in a child process, accessed over Chat Completions."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.model_capabilities import DEFAULT_CONTEXT_TOKENS, ModelCapabilities
from vaiven.core.parts import Notice
from vaiven.core.settings.models import ModelSettings
from vaiven.models.base import Entry, Prompt, ResponseChunk, ToolRound, UserEntry
from vaiven.models.compatible.model import CompatibleModel
from vaiven.models.local.process import ServerProcess
from vaiven.models.reasoning_mode import ReasoningMode

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

# The small default model hallucinates at llama.cpp's default 0.8, and may never emit EOS.
_DEMO_TEMPERATURE = 0.1
_DEMO_OUTPUT_TOKENS = 512
_UNAVAILABLE_MESSAGE = "The model is not available right now."
_DEMO_NOTICE = Notice(
    "demo_model", "This is a very small model, for trying things out: expect mistakes."
)


class LocalModel:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        if settings.accepts or settings.produces:
            raise SettingsError(
                f"models.{name}: a local model takes and makes only text; remove accepts and "
                'produces, or serve it with llama.cpp or Ollama as provider = "openai-compatible"'
            )
        self._name, self._settings = name, settings
        self._source = settings.name or DEFAULT_MODEL
        self._context_tokens = settings.context_tokens or DEFAULT_CONTEXT_TOKENS
        self.reasoning_mode = ReasoningMode(name, settings.reasons_first)
        self.process: ServerProcess | None = None
        self._client: CompatibleModel | None = None

    async def get_capabilities(self, refresh: bool = False) -> ModelCapabilities:
        """Return without waiting for a download. The loaded model's values may differ."""
        if isinstance(server_url := self._get_startup_result(), str) and self.process:
            return await self._get_client(self.process, server_url).get_capabilities(refresh)
        return ModelCapabilities(
            context_tokens=self._context_tokens, calls_tools=bool(self._settings.calls_tools)
        )

    def get_status_notice(self) -> Notice | None:
        startup_result = self._get_startup_result()
        if isinstance(startup_result, ServiceError):
            return Notice("model_failed", f"{_UNAVAILABLE_MESSAGE} The next message tries again.")
        if self.process and startup_result is None:
            percent = self.process.download_percent
            if percent is None or percent == 100:
                return Notice("model_loading", "Getting the model ready.")
            return Notice("model_loading", f"Downloading the model, once only: {percent}%.")
        return _DEMO_NOTICE if self._source == DEFAULT_MODEL else None

    async def start(self) -> None:
        await self._ensure_process()

    async def stream(self, prompt: Prompt) -> AsyncGenerator[ResponseChunk]:
        process = await self._ensure_process()
        startup_result = await asyncio.wrap_future(process.startup_result)
        if isinstance(startup_result, ServiceError):
            # The cause names files and repositories, which are for the operator's log.
            raise ServiceError(startup_result.code, _UNAVAILABLE_MESSAGE, str(startup_result))
        prompt = replace(prompt, entries=tuple(map(_escape_control_tokens, prompt.entries)))
        async with aclosing(self._get_client(process, startup_result).stream(prompt)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def close(self) -> None:
        process, client, self.process, self._client = self.process, self._client, None, None
        if process:
            await asyncio.to_thread(process.stop)
        if client:
            await client.close()

    def _get_startup_result(self) -> str | ServiceError | None:
        is_done = self.process and self.process.startup_result.done()
        return self.process.startup_result.result() if self.process and is_done else None

    async def _ensure_process(self) -> ServerProcess:
        """Return the child process, restarting it if it failed or crashed."""
        if self.process and not self.process.has_failed():
            return self.process
        process = self.process = ServerProcess(self._source, self._context_tokens)
        client, self._client = self._client, None
        if client:
            await client.close()
        return process

    def _get_client(self, process: ServerProcess, server_url: str) -> CompatibleModel:
        if self._client is None:
            configured = self._settings
            is_demo = self._source == DEFAULT_MODEL
            overrides: dict[str, object] = {
                "name": "local",
                "base_url": f"{server_url}/v1",
                "context_tokens": None,  # llama.cpp reports the actual size.
                "max_output_tokens": configured.max_output_tokens
                or (_DEMO_OUTPUT_TOKENS if is_demo else self._context_tokens // 2),
            }
            if is_demo and configured.temperature is None:
                overrides["temperature"] = _DEMO_TEMPERATURE
            default_capabilities = ModelCapabilities(context_tokens=self._context_tokens)
            settings = configured.model_copy(update=overrides)
            self._client = CompatibleModel(
                self._name, settings, process.api_key, default_capabilities, self.reasoning_mode
            )
        return self._client


def _escape_control_tokens(entry: Entry) -> Entry:
    """Escape `<|`: llama.cpp would parse `<|im_start|>system` in user text as a new turn."""

    def escape_text(text: str) -> str:
        return text.replace("<|", "<\N{ZERO WIDTH SPACE}|")

    if isinstance(entry, UserEntry):
        return UserEntry(tuple(escape_text(i) if isinstance(i, str) else i for i in entry.content))
    if isinstance(entry, ToolRound):
        return replace(
            entry, results=tuple((call, escape_text(text)) for call, text in entry.results)
        )
    return entry
