"""Creating a conversation, and sending a message in each of the three modes."""

import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from starlette.types import Send

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.events import (
    AudioDelta,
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
from vaiven.core.parts import Audio, FilePart, Notice, Text, join_text_parts
from vaiven.core.records import HistoryOverride
from vaiven.engine.admission import SendOptions
from vaiven.engine.conversation import Accepted, Conversation
from vaiven.models.base import Usage
from vaiven.surfaces.compat.messages import (
    get_max_body_bytes,
    import_history,
    split_history,
    upload_message_files,
)
from vaiven.surfaces.compat.reply_stream import MergedError, format_markdown, stream_reply_events
from vaiven.surfaces.gptbots import serialization, webhook
from vaiven.surfaces.gptbots.request import SendRequest
from vaiven.surfaces.gptbots.serialization import encode_event
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, require_api_key
from vaiven.surfaces.http.signed_urls import UrlSigner
from vaiven.surfaces.http.streaming import EventStream, encode_frame

routes = Routes(serialization.build_error_response)

_encode = msgspec.json.Encoder().encode
_TEXT_FRAME = b'data: {"code":3,"message":"Text","data":%b}\n\n'


class _NewConversation(msgspec.Struct):
    user_id: Annotated[str, msgspec.Meta(min_length=1, max_length=32)]


@routes.add("POST", "/v1/conversation", require_api_key)
async def create_conversation(context: RequestContext) -> dict[str, str]:
    user = (await context.parse_body(_NewConversation)).user_id
    conversation = await context.engine.create_conversation(context.get_agent().name, user=user)
    return {"conversation_id": conversation.id}


@routes.add("POST", "/v2/conversation/message", require_api_key)
async def send_message(context: RequestContext) -> EventStream | dict[str, Any]:
    request = await context.parse_body(
        SendRequest, get_max_body_bytes(await context.get_agent().get_input_policy())
    )
    conversation = await context.get_conversation(request.conversation_id)
    if request.response_mode == "webhook":
        accepted = await _submit_message(context, conversation, request)
        return {
            "create_time": int(context.engine.clock()),
            "conversation_id": conversation.id,
            "message_id": serialization.build_answer_id(conversation.id, accepted.turn),
        }
    context.engine.limiter.check_stream_capacity()
    response = _ReplyResponse(
        context, conversation, await _submit_message(context, conversation, request)
    )
    if request.response_mode == "streaming":
        return _GptBotsEventStream(response.stream_frames(), heartbeat=_TEXT_FRAME % b'""')
    if serialization.accepts_event_stream(context.request):
        # A comment with no blank line after it, which would make an empty event.
        return EventStream(response.stream_blocking_body(), heartbeat=b":\n")
    return await response.build_blocking_body()


async def _submit_message(
    context: RequestContext, conversation: Conversation, request: SendRequest
) -> Accepted:
    destination = webhook.build_destination(context) if request.response_mode == "webhook" else None
    config = request.get_config()
    history, latest_message = split_history(request.to_request_messages())
    has_images = any(part.type == "image" for part in request.messages[-1].parts)
    if has_images and "image" not in (await conversation.agent.get_input_policy()).types:
        raise Refused("images_not_accepted", "This agent takes no images.")
    uploaded_files = await upload_message_files(conversation, latest_message)
    history_override = None
    if history or config.short_term_memory is False:
        history_override = HistoryOverride(await import_history(conversation, history))
    return await conversation.send(
        latest_message.text,
        files=uploaded_files.files,
        voice=uploaded_files.voice,
        options=SendOptions(
            variables=config.custom_variables,
            history_override=history_override,
            deliver_to=destination,
        ),
    )


class _GptBotsEventStream(EventStream):
    """Clients parse every line as an event, so the heartbeat is empty text. It is never first."""

    async def _send_frame(self, send: Send, frame: bytes) -> None:
        if self._frame_count:
            await super()._send_frame(send, frame)


@dataclass(slots=True)
class _ReplyResponse:
    context: RequestContext
    conversation: Conversation
    accepted: Accepted
    end_event: ReplyCompleted | ReplyStopped | None = None
    """None at the end means that a later request carries the reply."""
    files: list[FilePart] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    @property
    def _url_signer(self) -> UrlSigner:
        return self.context.get_url_signer(self.conversation.id)

    async def build_blocking_body(self) -> dict[str, Any]:
        extra_fields = {}
        try:
            async with aclosing(stream_reply_events(self.conversation, self.accepted)) as events:
                async for event in events:
                    if type(event) is not TextDelta:
                        self._record_event(event)
        except MergedError:
            self.files, extra_fields = [], {"merged": True}
        text, usage = self._get_text(), await self._get_usage()
        turn, now = self.accepted.turn, self.context.engine.clock()
        body = serialization.build_blocking_body(
            self.conversation.id, turn, now, text, self.files, self.notices, usage
        )
        return body | extra_fields

    async def stream_blocking_body(self) -> AsyncGenerator[bytes]:
        try:
            body = await self.build_blocking_body()
        except (Refused, ServiceError) as error:
            body = serialization.build_error_body(error)
        yield encode_frame(body)

    async def stream_frames(self) -> AsyncGenerator[bytes]:
        answer_id = serialization.build_answer_id(self.conversation.id, self.accepted.turn)
        yield encode_event(11, "MessageInfo", {"message_id": answer_id})
        extra_fields: dict[str, object] = {}
        try:
            async with aclosing(stream_reply_events(self.conversation, self.accepted)) as events:
                async for event in events:
                    if type(event) is TextDelta:
                        yield _TEXT_FRAME % _encode(event.text)
                    elif frame := self._build_frame(event):
                        yield frame
            usage = serialization.serialize_usage(await self._get_usage())
            final_frames = self._build_output_frame() + encode_event(4, "Cost", usage)
        except MergedError:
            final_frames, extra_fields = b"", {"merged": True}
        except (Refused, ServiceError) as error:
            final_frames = encode_frame(serialization.build_error_body(error))
        extra_fields |= {"notices": self.notices} if self.notices else {}
        yield final_frames + encode_event(0, "End", None, **extra_fields)

    def _record_event(self, event: Event) -> None:
        match event:
            case PartAdded():
                self.files += serialization.sign_file_parts([event.part], self._url_signer)
            case NoticeGiven():
                self.notices.append(Notice(event.code, event.message))
            case ReplySuperseded():
                self.files.clear()
            case ReplyCompleted() | ReplyStopped():
                self.end_event = event

    def _build_frame(self, event: Event) -> bytes:
        self._record_event(event)
        match event:
            case AudioDelta():
                # Clients append the transcript to the text, which already has these words.
                clip = {"audioAnswer": base64.b64encode(event.audio).decode(), "transcript": ""}
                return encode_event(39, "Audio", clip)
            case PartAdded(part=Audio(purpose="speech")):
                return b""
            case PartAdded(part=Audio(transcript=str(transcript))):
                return encode_event(39, "Audio", {"audioAnswer": "", "transcript": transcript})
            case PartAdded():
                return _TEXT_FRAME % _encode(
                    format_markdown(self._url_signer.sign_part(event.part))
                )
            case ToolStatus() | WorkflowStatus():
                status = {"id": event.call, "label": event.label, "state": event.state}
                code_and_name = (
                    (5, "ToolRequest") if event.state == "running" else (6, "ToolResponse")
                )
                return encode_event(*code_and_name, status)
        return b""

    def _get_text(self) -> str:
        """Return the reply text, including the text parts that its tools added."""
        end_event = self.end_event
        return join_text_parts((Text(end_event.text), *end_event.parts)) if end_event else ""

    def _build_output_frame(self) -> bytes:
        text = self._get_text()
        output = {"content": text, "branch": None, "from_component_name": serialization.COMPONENT}
        audio_entries = [
            {
                "transcript": serialization.get_transcript(part, text),
                "url": part.url,
                "seconds": None,
            }
            for part in self.files
            if isinstance(part, Audio)
        ]
        if audio_entries:
            return encode_event(
                10, "FlowOutput", [output | {"audioDatas": audio_entries}], componentId=1
            )
        return encode_event(10, "FlowOutput", [output])

    async def _get_usage(self) -> Usage:
        if self.end_event is None:
            return Usage(0, 0)
        return await self.conversation.get_usage(self.end_event.reply)
