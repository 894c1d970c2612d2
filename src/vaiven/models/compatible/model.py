"""A chat model on any server that speaks Chat Completions."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from typing import Any
from urllib.parse import urlsplit

from vaiven.core.errors import ServiceError
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.parts import Notice
from vaiven.core.settings.models import ModelSettings
from vaiven.models.base import Prompt, ResponseChunk, has_media
from vaiven.models.compatible import request
from vaiven.models.compatible.probe import list_models, probe_server
from vaiven.models.compatible.stream_parser import StreamParser
from vaiven.models.connection import MAX_EVENT_BYTES, ConnectionPool, ResponseStream
from vaiven.models.discovery import CapabilityCache, ProbeResult
from vaiven.models.errors import ProviderError, build_model_error
from vaiven.models.reasoning_mode import ReasoningMode


class CompatibleModel:
    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        api_key: str | None,
        default_capabilities: ModelCapabilities | None = None,
        reasoning_mode: ReasoningMode | None = None,
    ) -> None:
        self.reasoning_mode = reasoning_mode or ReasoningMode(name, settings.reasons_first)
        self._name, self._settings, self._api_key = name, settings, api_key
        url_parts = urlsplit(settings.base_url or "")
        path = url_parts.path.rstrip("/").removesuffix("/chat/completions")
        self._base_url = url_parts._replace(path=path, query="").geturl()
        self._url = url_parts._replace(path=f"{path}/chat/completions").geturl()
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._connections = ConnectionPool(name, self._base_url, settings.timeout_seconds)
        self._capability_cache = CapabilityCache(
            settings, default_capabilities or ModelCapabilities(), self._probe_server
        )
        self._quirks: frozenset[request.Quirk] = frozenset()

    async def get_capabilities(self, refresh: bool = False) -> ModelCapabilities:
        return await self._capability_cache.get_capabilities(refresh)

    async def fetch_model_list(self) -> Any:
        """Return the server's model list: None if it is unreachable, empty on an HTTP error."""
        return await list_models(self._connections, self._base_url, self._headers)

    def get_status_notice(self) -> Notice | None:
        return None

    async def start(self) -> None:
        self._capability_cache.start_probe()

    async def stream(self, prompt: Prompt) -> AsyncGenerator[ResponseChunk]:
        reasoning_mode = self.reasoning_mode
        author = request.get_replay_author(self._settings)
        parser = StreamParser(author, reasoning_mode.reasons_first, prompt.tools)
        response_stream = None
        try:
            response_stream = await self._open_stream(prompt)
            if response_stream.response.content_type == "application/json":
                for chunk in parser.parse_response(await response_stream.read_all(MAX_EVENT_BYTES)):
                    yield chunk
            while not parser.done:
                try:
                    data = await response_stream.read(parser.has_progress)
                except ServiceError:
                    if parser.finish_reason:
                        break  # Only the token count was lost.
                    raise
                # The last line may lack its line break.
                chunks = parser.feed(data or b"\n")
                for chunk in _merge_text_chunks(chunks) if data.count(b"data:") > 1 else chunks:
                    yield chunk
                if not data:
                    break
            if not (parser.done or parser.finish_reason):
                cause = (
                    f"the stream ({response_stream.response.content_type}) ended with no "
                    "finish_reason"
                )
                raise build_model_error("model_cut_off", f"models.{self._name}: {cause}")
            await response_stream.wait_for_eof()
        except ProviderError as provider_error:
            service_error = provider_error.to_service_error(
                self._name, self._api_key, has_media(prompt)
            )
            self._capability_cache.record_media_limit(service_error)
            raise service_error from None
        except (ValueError, RecursionError) as error:
            detail = f"models.{self._name}: a malformed stream ({type(error).__name__})"
            raise build_model_error("model_cut_off", detail) from None
        finally:
            if response_stream:
                response_stream.close()
            complete = bool(parser.finish_reason) and not parser.is_truncated
            reasoning_mode.record_reply(parser.content.thinking, complete)
        for chunk in parser.finish():
            yield chunk

    async def close(self) -> None:
        await self._capability_cache.close()
        await self._connections.close()

    async def _open_stream(self, prompt: Prompt) -> ResponseStream:
        """Send the request, retrying with any `Quirk` that the server's error message matches."""
        quirks = self._quirks
        while True:
            data = await self._encode_request(prompt, quirks)
            try:
                response_stream = await self._connections.post(self._url, data, self._headers)
            except ProviderError as provider_error:
                required_quirks = request.detect_quirks(provider_error.search_text)
                if provider_error.status not in (400, 422, 500) or required_quirks <= quirks:
                    raise
                quirks |= required_quirks
            else:
                self._quirks = quirks - {request.Quirk.STALE_SIGNATURE}
                return response_stream

    async def _encode_request(self, prompt: Prompt, quirks: frozenset[request.Quirk]) -> bytes:
        if not has_media(prompt):
            return request.encode_request(prompt, self._settings, None, quirks)
        await self.get_capabilities()
        server = self._capability_cache.probe_result.server
        return await asyncio.to_thread(
            request.encode_request, prompt, self._settings, server, quirks
        )

    async def _probe_server(self) -> ProbeResult:
        if self._settings.provider == "openai":
            return ProbeResult()
        model = self._settings.name or ""
        return await probe_server(self._connections, self._base_url, self._headers, model)


def _merge_text_chunks(chunks: Iterator[ResponseChunk]) -> Iterator[ResponseChunk]:
    """Merge adjacent text chunks from one read, to reduce per-token overhead under load."""
    text = ""
    try:
        for chunk in chunks:
            if isinstance(chunk, str):
                text += chunk
                continue
            yield from filter(None, (text, chunk))
            text = ""
    except Exception:
        yield from filter(None, (text,))
        raise
    if text:
        yield text
