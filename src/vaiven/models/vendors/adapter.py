"""One streamed reply through Pydantic AI. Importing this is slow: do it off the event loop."""

import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, cast

from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ContentFilterError, ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools import ImageGenerationTool
from pydantic_ai.tools import ToolDefinition

from vaiven.core.errors import ServiceError
from vaiven.core.settings.models import ModelSettings
from vaiven.models.base import Media, Prompt, Reasoning, ResponseChunk, ToolRound, Usage, has_media
from vaiven.models.connection import ConnectionPool
from vaiven.models.content import ContentFilter
from vaiven.models.errors import FILTERED_NOTICE, TRUNCATED_NOTICE, ProviderError, build_model_error
from vaiven.models.generated_media import build_generated_media, is_raw_pcm
from vaiven.models.reasoning_mode import ReasoningMode
from vaiven.models.vendors import clients
from vaiven.models.vendors.messages import build_messages, extract_tool_calls
from vaiven.models.vendors.profiles import VENDORS
from vaiven.models.vendors.transport import Exchange, VendorTransport

_REPLAY_ERROR = re.compile(r"thinking|signature|encrypted|reasoning")
_CACHING_ERROR = re.compile(r"cache_control")


class VendorAdapter:
    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        api_key: str,
        connections: ConnectionPool,
        reasoning_mode: ReasoningMode,
    ) -> None:
        vendor = VENDORS[settings.provider]
        self._name, self._settings, self._api_key = name, settings, api_key
        self._author = f"{settings.provider}:{settings.name}"
        self._reasoning_mode = reasoning_mode
        # The other vendors cache without being asked.
        self._requests_caching = settings.provider == "anthropic"
        self._transport = VendorTransport(
            connections, settings.provider, vendor.build_headers(api_key)
        )
        self._model = clients.build_model(settings, vendor.get_base_url(settings), self._transport)

    async def stream(self, prompt: Prompt, replay: bool = True) -> AsyncGenerator[ResponseChunk]:
        content = ContentFilter(self._reasoning_mode.reasons_first, prompt.tools)
        cache = self._requests_caching
        commentary: list[str] = []
        is_commentary = False
        chunk: ResponseChunk
        with self._transport.open_exchange() as exchange:
            try:
                async with self._open_stream(prompt, exchange, replay, cache) as streamed:
                    async for event in streamed:
                        text = _extract_delta(event)
                        if isinstance(text, Reasoning):
                            yield text
                            continue
                        if isinstance(event, ai.PartStartEvent):
                            is_commentary = _is_commentary(event.part)
                            commentary += ["\n\n"] if is_commentary else []
                        events = exchange.streams[-1]
                        use_fast_path = text is not None and events.is_last_event_text(text)
                        while text is not None:
                            if is_commentary:
                                commentary.append(text)
                            elif text:
                                for chunk in content.feed(text):
                                    yield chunk
                            text = await events.read_text_event() if use_fast_path else None
                    response = streamed.get()
                await exchange.streams[-1].body.wait_for_eof()
            except ContentFilterError:
                response = ai.ModelResponse([], finish_reason="content_filter")
            except Exception as error:
                if cache and _is_bad_request(exchange, _CACHING_ERROR):
                    self._requests_caching = False  # A gateway that does not know the field.
                elif replay and _is_replay_rejected(prompt, exchange):
                    replay = False
                else:
                    raise self._to_service_error(error, exchange, prompt) from None
                response = None
            finally:
                if content.thinking.retracted:
                    self._reasoning_mode.record_reply(content.thinking, complete=False)
        if response is None:
            async with aclosing(self.stream(prompt, replay)) as retry_stream:
                async for chunk in retry_stream:
                    yield chunk
        else:
            for chunk in self._finish_response(
                response, prompt, content, "".join(commentary).strip()
            ):
                yield chunk

    def _open_stream(self, prompt: Prompt, exchange: Exchange, replay: bool, cache: bool) -> Any:
        settings = clients.build_request_settings(self._settings)
        settings["extra_headers"] = exchange.headers
        if cache:
            settings["cache"] = True
        if prompt.tools and not prompt.may_call_tools:
            settings["tool_choice"] = "none"
        generates_images = (
            self._settings.provider == "openai" and "image" in self._settings.produces
        )
        parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=tool.name,
                    description=tool.description,
                    parameters_json_schema=tool.parameters,
                    strict=False,
                )
                for tool in prompt.tools
            ],
            native_tools=[ImageGenerationTool()] if generates_images else [],
        )
        return model_request_stream(
            self._model,
            build_messages(prompt, self._model.system, self._author if replay else "", cache),
            model_settings=cast(Any, settings),
            model_request_parameters=parameters,
            instrument=False,
        )

    def _finish_response(
        self, response: ai.ModelResponse, prompt: Prompt, content: ContentFilter, commentary: str
    ) -> Iterator[ResponseChunk]:
        if response.state != "complete" or response.finish_reason == "error":
            raise build_model_error(
                "model_cut_off", f"models.{self._name}: the stream ended unfinished"
            )
        is_truncated = response.finish_reason in ("length", "content_filter")
        self._reasoning_mode.record_reply(content.thinking, not is_truncated)
        calls = list(
            extract_tool_calls(response.parts, prompt, self._author, is_truncated, commentary)
        )
        if commentary and (calls or content.thinking.visible_chunks or is_truncated):
            yield Reasoning(commentary)
        elif commentary:  # It is all that the model wrote.
            yield from content.feed(commentary)
        yield from content.finish(not is_truncated, has_native_calls=bool(calls))
        yield from _extract_media(response)
        yield from calls
        if is_truncated:
            yield TRUNCATED_NOTICE if response.finish_reason == "length" else FILTERED_NOTICE
        if (usage := response.usage).input_tokens or usage.output_tokens:
            yield Usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)

    def _to_service_error(
        self, error: Exception, exchange: Exchange, prompt: Prompt
    ) -> ServiceError:
        failure = error if isinstance(error, ServiceError) else exchange.error
        if failure is None and isinstance(error, ModelHTTPError):
            status = error.status_code if error.status_code >= 400 else None
            failure = ProviderError.from_response(status, error.body)
        elif failure is None and type(error) is ModelAPIError:
            failure = ProviderError.from_response(None, error.message)
        if isinstance(failure, ProviderError):
            return failure.to_service_error(self._name, self._api_key, has_media(prompt))
        if failure:
            return failure
        detail = f"models.{self._name}: {type(error).__name__}"
        if exchange.streams:
            return build_model_error("model_cut_off", detail)
        # Nothing was sent: the library could not encode the request for this vendor.
        is_media_error = has_media(prompt) and isinstance(
            error, UserError | RuntimeError | ValueError
        )
        return build_model_error("media_rejected" if is_media_error else "model_refused", detail)


def _extract_delta(event: ai.ModelResponseStreamEvent) -> str | Reasoning | None:
    match event:
        case (
            ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text))
            | ai.PartStartEvent(part=ai.TextPart(content=text))
        ) if text:
            return text
        case (
            ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=reasoning))
            | ai.PartStartEvent(part=ai.ThinkingPart(content=reasoning))
        ) if reasoning:
            return Reasoning(reasoning)
    return None


def _is_commentary(part: ai.ModelResponsePart) -> bool:
    """OpenAI labels the remarks that a model makes while it works, apart from its answer."""
    details = part.provider_details if isinstance(part, ai.TextPart) else None
    return (details or {}).get("phase") == "commentary"


def _extract_media(response: ai.ModelResponse) -> Iterator[Media]:
    """Yield the generated files, joining Gemini's PCM chunks into one audio file."""
    pcm_files = [file for file in response.files if is_raw_pcm(file.media_type)]
    if pcm_files:
        yield build_generated_media(
            b"".join(file.data for file in pcm_files), pcm_files[0].media_type
        )
    for file in response.files:
        if not is_raw_pcm(file.media_type):
            yield build_generated_media(file.data, file.media_type)


def _is_replay_rejected(prompt: Prompt, exchange: Exchange) -> bool:
    """Signatures can expire, or belong to another account. The calls are valid without them."""
    return _is_bad_request(exchange, _REPLAY_ERROR) and any(
        call.replay
        for entry in prompt.entries
        if isinstance(entry, ToolRound)
        for call, _ in entry.results
    )


def _is_bad_request(exchange: Exchange, message_pattern: re.Pattern[str]) -> bool:
    failure = exchange.error
    return (
        isinstance(failure, ProviderError)
        and failure.status == 400
        and not exchange.streams
        and bool(message_pattern.search(failure.search_text))
    )
