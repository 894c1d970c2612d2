"""`/v1/chat/completions`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.events import (
    Event,
    NoticeGiven,
    PartAdded,
    ReplyCompleted,
    ReplyStopped,
    ReplySuperseded,
    TextDelta,
    ToolStatus,
    WorkflowStatus,
)
from vaiven.core.parts import Notice
from vaiven.engine.conversation import Accepted, Conversation
from vaiven.surfaces.compat.messages import get_max_body_bytes
from vaiven.surfaces.compat.reply_stream import MergedError, format_markdown, stream_reply_events
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, require_api_key
from vaiven.surfaces.http.streaming import EventStream, encode_frame
from vaiven.surfaces.openai.conversation_matching import start_turn
from vaiven.surfaces.openai.errors import build_error_body, build_error_response
from vaiven.surfaces.openai.models import resolve_model_agent
from vaiven.surfaces.openai.request import ChatRequest

routes = Routes(build_error_response)

_encode = msgspec.json.Encoder().encode
_FINISH_REASONS = {"reply_truncated": "length", "reply_filtered": "content_filter"}
_MERGED_MESSAGE = "Another client sent a message into this request's conversation."


@routes.add("POST", "/v1/chat/completions", require_api_key)
async def complete_chat(context: RequestContext) -> EventStream | dict[str, Any]:
    request = await context.parse_body(
        ChatRequest, get_max_body_bytes(await context.get_agent().get_input_policy())
    )
    resolve_model_agent(context, request.model)
    request.validate_parameters()
    context.engine.limiter.check_stream_capacity()
    completion = _Completion(context, *await start_turn(context, request))
    if request.stream:
        options = request.stream_options
        return EventStream(completion.stream_chunks(bool(options and options.include_usage)))
    response_task = asyncio.create_task(completion.build_response())
    # The body has been read, so the only remaining ASGI message is a disconnect.
    disconnect_task = asyncio.ensure_future(context.request.receive())
    try:
        await asyncio.wait((response_task, disconnect_task), return_when="FIRST_COMPLETED")
        if not response_task.done():
            raise ClientDisconnect
        return response_task.result()
    finally:
        response_task.cancel()
        disconnect_task.cancel()


@dataclass(slots=True)
class _Completion:
    context: RequestContext
    conversation: Conversation
    accepted: Accepted
    reply_id: str = ""
    """Set when the reply ends."""
    notices: list[Notice] = field(default_factory=list)

    async def build_response(self) -> dict[str, Any]:
        try:
            async with aclosing(stream_reply_events(self.conversation, self.accepted)) as events:
                fragments: list[str] = []
                async for event in events:
                    fragments.append(self._process_event(event))
                    if isinstance(event, ReplySuperseded):
                        fragments.clear()
        except MergedError:
            raise ServiceError("interrupted", _MERGED_MESSAGE) from None
        except asyncio.CancelledError:
            self._stop_abandoned_turn()
            raise
        message = {"role": "assistant", "content": "".join(fragments), "refusal": None}
        response = self._build_base_fields("chat.completion")
        response |= self._build_final_choice("message", message)
        return response | {"usage": await self._get_usage()}

    async def stream_chunks(self, include_usage: bool) -> AsyncGenerator[bytes]:
        base_fields = self._build_base_fields("chat.completion.chunk")
        base_fields |= {"usage": None} if include_usage else {}
        # All of a text chunk but the text is encoded once.
        prefix = b'data: %b,"choices":[{"index":0,"delta":{' % _encode(base_fields)[:-1]
        suffix = b'},"finish_reason":null}]}\n\n'
        role = b'"role":"assistant",'
        try:
            async with aclosing(stream_reply_events(self.conversation, self.accepted)) as events:
                async for event in events:
                    text = event.text if type(event) is TextDelta else self._process_event(event)
                    if text:
                        yield b'%b%b"content":%b%b' % (prefix, role, _encode(text), suffix)
                        role = b""
                    elif isinstance(event, ToolStatus | WorkflowStatus):
                        choice = {"index": 0, "delta": {}, "finish_reason": None}
                        status = {"type": event.type, "label": event.label, "state": event.state}
                        yield encode_frame(base_fields | {"choices": [choice], "status": status})
            final_choice = self._build_final_choice("delta", {"role": "assistant"} if role else {})
            final_frames = encode_frame(base_fields | final_choice)
            if include_usage:
                final_frames += encode_frame(
                    base_fields | {"choices": [], "usage": await self._get_usage()}
                )
        except MergedError:
            final_frames = encode_frame(
                build_error_body(ServiceError("interrupted", _MERGED_MESSAGE))
            )
        except (Refused, ServiceError) as error:
            final_frames = encode_frame(build_error_body(error))
        except asyncio.CancelledError, GeneratorExit:
            self._stop_abandoned_turn()
            raise
        yield final_frames + b"data: [DONE]\n\n"

    def _process_event(self, event: Event) -> str:
        match event:
            case TextDelta():
                return event.text
            case PartAdded():
                url_signer = self.context.get_url_signer(self.conversation.id)
                return format_markdown(url_signer.sign_part(event.part))
            case NoticeGiven():
                self.notices.append(Notice(event.code, event.message))
            case ReplyCompleted() | ReplyStopped():
                self.reply_id = event.reply
        return ""

    def _stop_abandoned_turn(self) -> None:
        """Stop the turn after a disconnect: this protocol cannot fetch a reply later."""
        if not self.reply_id:
            self.conversation.schedule_stop(self.accepted.turn)

    def _build_base_fields(self, object_type: str) -> dict[str, Any]:
        return {
            "id": f"chatcmpl-{self.conversation.id}-{self.accepted.turn}",
            "object": object_type,
            "created": int(self.context.engine.clock()),
            "model": self.conversation.record.agent,
        }

    def _build_final_choice(self, field_name: str, content: object) -> dict[str, Any]:
        reason = next(filter(None, (_FINISH_REASONS.get(n.code) for n in self.notices)), "stop")
        choice = {"index": 0, field_name: content, "logprobs": None, "finish_reason": reason}
        return {"choices": [choice]} | ({"notices": self.notices} if self.notices else {})

    async def _get_usage(self) -> dict[str, int]:
        usage = await self.conversation.get_usage(self.reply_id)
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }
