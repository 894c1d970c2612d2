"""Sends one model request. This is the only retry layer, and it stops at the first token."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import msgspec

from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tools import read_attachment
from vaiven.agents.tools.arguments import build_model_spec
from vaiven.agents.tools.base import Tool
from vaiven.agents.trace import estimate_usage, record_chunk, record_request
from vaiven.attachments.resolver import ExtractedFile
from vaiven.core.errors import ServiceError
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.parts import Notice
from vaiven.core.trace import RequestTrace
from vaiven.models.base import (
    ChatModel,
    Media,
    Prompt,
    Reasoning,
    ResponseChunk,
    Retraction,
    ToolCall,
    Usage,
    list_media,
)
from vaiven.models.errors import FILTERED_NOTICE, MediaLimitError, build_model_error
from vaiven.prompts.base import BuiltPrompt, TargetModel
from vaiven.prompts.builder import PromptBuilder
from vaiven.prompts.history import History
from vaiven.retrieval.passages import estimate_tokens
from vaiven.retry import run_with_retries
from vaiven.store import files

logger = logging.getLogger(__name__)

MAX_CALLS_PER_ROUND = 64

_RETRY_DELAYS = (0.5, 2)
_MAX_RETRY_AFTER_SECONDS = 30
_MAX_SHRINK_COUNT = 2
_PROMPT_OVERHEAD_TOKENS = 200
_NO_MORE_TOOLS = "You can call no more tools. Answer with the results that you have."


@dataclass(frozen=True, slots=True)
class NamedModel:
    name: str
    model: ChatModel
    max_output_tokens: int | None = None

    def get_available_tokens(self, capabilities: ModelCapabilities, instructions: str) -> int:
        """Return the tokens left for the conversation after `instructions` and the reply."""
        context_tokens = capabilities.context_tokens
        reply_tokens = min(
            self.max_output_tokens or min(context_tokens // 4, 8192), context_tokens // 2
        )
        return (
            context_tokens - reply_tokens - estimate_tokens(instructions) - _PROMPT_OVERHEAD_TOKENS
        )


@dataclass(frozen=True, slots=True)
class ModelRequest:
    models: Sequence[NamedModel]
    """The primary model, then its fallbacks."""
    instructions: str
    knowledge: Sequence[ExtractedFile] = ()
    tools: Mapping[str, Tool] = field(default_factory=dict)
    caller: str = ""
    """Selects the tool calls in the prompt: empty for the agent's own, or a step's name."""
    is_user_facing: bool = True
    history: History | None = None
    """Replaces the conversation's history in the prompt."""
    parent_call: str | None = None
    """The call id of the running workflow that makes this request."""


@dataclass(slots=True)
class ModelResponse:
    chunks: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """The tools that were offered."""
    has_media: bool = False
    is_filtered: bool = False
    has_forbidden_calls: bool = False

    @property
    def text(self) -> str:
        return "".join(self.chunks)

    @property
    def has_output(self) -> bool:
        return bool(self.chunks or self.has_media)


async def request_model(
    writer: ReplyWriter,
    model_request: ModelRequest,
    write: Callable[[str], None],
    may_call_tools: bool,
) -> ModelResponse:
    *preferred_models, last_model = model_request.models
    for model in preferred_models:
        runner = _RequestRunner(writer, model_request, model, write, may_call_tools)
        try:
            return await runner.request_with_retries(delays=())
        except ServiceError as error:
            if runner.is_shown:
                raise
            logger.warning("Model %s failed, trying its fallback: %s", model.name, error)
    return await _RequestRunner(
        writer, model_request, last_model, write, may_call_tools
    ).request_with_retries(_RETRY_DELAYS)


@dataclass(slots=True)
class _RequestRunner:
    writer: ReplyWriter
    model_request: ModelRequest
    named_model: NamedModel
    write: Callable[[str], None]
    may_call_tools: bool
    response: ModelResponse = field(default_factory=ModelResponse)
    shrink_count: int = 0
    omits_tools: bool = False
    media_limits: dict[str, int] = field(default_factory=dict)
    rejected_file_ids: list[str] = field(default_factory=list)

    @property
    def is_shown(self) -> bool:
        return self.model_request.is_user_facing and self.response.has_output

    async def request_with_retries(self, delays: Sequence[float]) -> ModelResponse:
        remaining_delays = iter(delays)
        sent_prompt: tuple[Prompt, BuiltPrompt] | None = None

        async def send_request() -> None:
            nonlocal sent_prompt
            self.response, sent_prompt = ModelResponse(), None
            sent_prompt = await self._build_prompt()
            await self._stream_response(sent_prompt[0])
            self._validate_response()

        def get_delay(error: ServiceError, failure_count: int) -> float | None:
            if sent_prompt is None or self.is_shown:
                return None
            if self._adapt_to_error(error, *sent_prompt):
                return 0
            delay = next(remaining_delays, None) if error.retryable else None
            if delay is None or (error.retry_after or 0) > _MAX_RETRY_AFTER_SECONDS:
                return None
            return delay if error.retry_after is None else error.retry_after

        await run_with_retries(send_request, ServiceError, get_delay)
        await self._record_rejections()
        return self.response

    def _adapt_to_error(
        self, error: ServiceError, prompt: Prompt, built_prompt: BuiltPrompt
    ) -> bool:
        """Adjust the next prompt for `error`, and return whether a retry may succeed."""
        if error.code == "model_invalid_output" and prompt.tools and not self.may_call_tools:
            self.omits_tools = True  # The server ignores `tool_choice`, as Ollama does.
            return True
        if isinstance(error, MediaLimitError):
            sent_count = sum(media.format.type == error.file_type for media in list_media(prompt))
            if sent_count > error.max_count and error.max_count < self.media_limits.get(
                error.file_type, sent_count + 1
            ):
                self.media_limits[error.file_type] = error.max_count
                return True  # The model's capabilities now include the limit.
        if error.code == "context_too_long" and self.shrink_count < _MAX_SHRINK_COUNT:
            self.shrink_count += 1
            return True
        if error.code in ("media_rejected", "model_refused", "context_too_long"):
            # Providers rarely name the file. Suspect this turn's: older ones were accepted.
            current_file_ids = self.writer.context.history.current.file_ids
            suspect_ids = [
                file_id for file_id in built_prompt.media_file_ids if file_id in current_file_ids
            ] or built_prompt.media_file_ids
            self.rejected_file_ids += suspect_ids
            return bool(suspect_ids)
        return False

    async def _build_prompt(self) -> tuple[Prompt, BuiltPrompt]:
        attempt, model_request = self.writer.context, self.model_request
        capabilities = await self.named_model.model.get_capabilities(refresh=True)
        specs = [tool.spec for tool in model_request.tools.values()]
        fixed_text = model_request.instructions + (
            msgspec.json.encode(specs).decode() if specs else ""
        )
        budget = (
            self.named_model.get_available_tokens(capabilities, fixed_text) >> self.shrink_count
        )
        if budget <= 0 and capabilities.context_unknown:
            cause = "the server has not reported its context size; check base_url and the server"
            raise build_model_error("model_unavailable", f"models.{self.named_model.name}: {cause}")
        if budget <= 0:
            cause = "the instructions leave no room in the context; set context_tokens"
            raise build_model_error("context_too_long", f"models.{self.named_model.name}: {cause}")
        target = TargetModel(
            self.named_model.name,
            capabilities,
            budget,
            model_request.caller,
            self.rejected_file_ids,
        )
        history = model_request.history or attempt.history
        built_prompt = await PromptBuilder(
            attempt.attachments, attempt.conversation, history, model_request.knowledge, target
        ).build_prompt()
        for notice in built_prompt.notices:
            if not attempt.history.is_already_reported(notice):
                await self.writer.send_notice(notice)

        self.response.tools = model_request.tools
        if built_prompt.shortened_files and (capabilities.calls_tools or model_request.tools):
            read_tool = read_attachment.ReadAttachmentTool(
                built_prompt.shortened_files, min(budget // 4, 8000)
            )
            self.response.tools = {read_tool.spec.name: read_tool, **model_request.tools}
        instructions = [model_request.instructions, *built_prompt.instructions]
        if self.omits_tools:
            self.response.tools = {}
            instructions.append(_NO_MORE_TOOLS)
        return Prompt(
            "\n\n".join(filter(None, instructions)),
            tuple(built_prompt.entries),
            tuple(build_model_spec(tool.spec) for tool in self.response.tools.values()),
            self.may_call_tools,
        ), built_prompt

    async def _stream_response(self, prompt: Prompt) -> None:
        progress = self.writer.progress
        if progress.buffered_reply and progress.buffered_reply[0] == prompt:
            chunks, progress.buffered_reply = progress.buffered_reply[1], None
            for chunk in chunks:
                await self._handle_chunk(chunk)
            return
        trace = record_request(progress.requests, self.named_model.name, prompt)
        response, write = self.response, self.write
        try:
            async with aclosing(self.named_model.model.stream(prompt)) as stream:
                async for chunk in stream:
                    if response.chunks and isinstance(chunk, str):
                        response.chunks.append(chunk)
                        write(chunk)
                    elif isinstance(chunk, Reasoning | Usage):
                        record_chunk(trace, chunk)
                    elif isinstance(chunk, Retraction):
                        await self._retract_text(prompt, stream, trace)
                    else:
                        await self._handle_chunk(chunk)
        except BaseException as error:
            # A cancelled request is billed even if no token has arrived.
            if response.chunks or trace.reasoning or not isinstance(error, Exception):
                estimate_usage(trace, prompt, response.text)
            raise

    async def _handle_chunk(self, chunk: ResponseChunk) -> None:
        writer, response = self.writer, self.response
        if isinstance(chunk, str):
            if chunk := chunk if response.chunks else chunk.lstrip():
                response.chunks.append(chunk)
                self.write(chunk)
        elif isinstance(chunk, ToolCall):
            response.has_forbidden_calls = not self.may_call_tools
            if self.may_call_tools and len(response.calls) < MAX_CALLS_PER_ROUND:
                response.calls.append(chunk)
        elif isinstance(chunk, Media):
            response.has_media = True
            if self.model_request.is_user_facing:
                await writer.send_media(chunk)
        elif isinstance(chunk, Notice):
            response.is_filtered |= chunk == FILTERED_NOTICE
            if self.model_request.is_user_facing and (
                response.has_output or not response.is_filtered
            ):
                await writer.send_notice(chunk)

    async def _retract_text(
        self, prompt: Prompt, stream: AsyncIterator[ResponseChunk], trace: RequestTrace
    ) -> None:
        """Discard the text, which was reasoning. If it was shown, a new attempt sends the rest."""
        was_shown = self.is_shown
        self.response.chunks.clear()
        if not was_shown:
            return
        remaining: list[ResponseChunk] = []
        with suppress(ServiceError):  # Then the new attempt sends a new request.
            async for chunk in stream:
                if isinstance(chunk, Reasoning | Usage):
                    record_chunk(trace, chunk)
                else:
                    remaining.append(chunk)
            self.writer.progress.buffered_reply = (prompt, remaining)
        await self.writer.withdraw_draft()

    def _validate_response(self) -> None:
        writer, response, model_name = self.writer, self.response, self.named_model.name
        if response.has_output or (response.calls and not response.is_filtered):
            return
        if response.is_filtered:
            raise build_model_error(
                "message_filtered", f"models.{model_name}: a content filter ended the reply"
            )
        if response.has_forbidden_calls and not self.omits_tools and response.tools:
            raise build_model_error(
                "model_invalid_output", f"models.{model_name}: tool_choice was ignored"
            )
        if not (self.model_request.is_user_facing and (writer.has_parts or writer.has_text)):
            cause = "The model gave an empty answer."
            raise ServiceError("model_empty", cause, f"model {model_name}")

    async def _record_rejections(self) -> None:
        """Record this turn's rejected files, so that later turns omit them too.

        Older files were accepted before, so their rejection may have had another cause.
        """
        history = self.writer.context.history
        for file in (
            history.files[file_id]
            for file_id in self.rejected_file_ids
            if file_id in history.current.file_ids
        ):
            file.rejected_by = (*file.rejected_by, self.named_model.name)
            values = {"rejected_by": file.rejected_by}
            await self.writer.store.database.write(
                files.update_files, file.conversation, [file.id], values
            )
