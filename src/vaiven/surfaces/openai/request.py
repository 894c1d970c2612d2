"""A Chat Completions request, and its conversion to `RequestMessage`s."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from vaiven.core.errors import Refused
from vaiven.surfaces.compat.messages import MAX_MESSAGES, RequestFile, RequestMessage
from vaiven.surfaces.http.request_context import build_invalid_request
from vaiven.surfaces.native.schemas import Variables

_SERVER_TOOLS_REASON = "this agent runs its own tools, on the server"


class _ImageUrl(Struct):
    url: str


class _InputAudio(Struct):
    data: str
    format: str = "wav"


class _FileData(Struct):
    file_data: str | None = None
    filename: str | None = None


class _Text(Struct, tag="text"):
    text: str


class _Refusal(Struct, tag="refusal"):
    refusal: str


class _Image(Struct, tag="image_url"):
    image_url: _ImageUrl | str


class _Audio(Struct, tag="input_audio"):
    input_audio: _InputAudio


class _File(Struct, tag="file"):
    file: _FileData


_Part = _Text | _Refusal | _Image | _Audio | _File


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | Annotated[list[_Part], Meta(max_length=1000)] | None = None
    tool_calls: list[Any] | None = None
    function_call: Any = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _ResponseFormat(Struct):
    type: str


class ChatRequest(Struct):
    """Sampling options and `tools` are left out: the agent's settings decide them."""

    model: str
    messages: Annotated[list[_Message], Meta(min_length=1, max_length=MAX_MESSAGES)]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    user: Annotated[str, Meta(max_length=200)] | None = None
    safety_identifier: Annotated[str, Meta(max_length=200)] | None = None
    metadata: Variables | None = None
    n: int | None = None
    tool_choice: Any = None
    function_call: Any = None
    response_format: _ResponseFormat | None = None
    modalities: list[str] | None = None
    logprobs: bool | None = None

    def validate_parameters(self) -> None:
        """Reject the parameters that would change the response format."""
        if self.n not in (None, 1):
            raise build_unsupported_error("n", "a request gets one reply")
        for parameter in ("tool_choice", "function_call"):
            if _requires_tool_call(getattr(self, parameter)):
                raise build_unsupported_error(
                    parameter, f'{_SERVER_TOOLS_REASON}; send "auto" or "none"'
                )
        if self.response_format and self.response_format.type != "text":
            raise build_unsupported_error("response_format", "an agent answers in text")
        if set(self.modalities or ()) - {"text"}:
            raise build_unsupported_error("modalities", "pass the reply to /v1/audio/speech")
        if self.logprobs:
            raise build_unsupported_error("logprobs", "an agent reports none")

    def to_request_messages(self) -> tuple[str, list[RequestMessage]]:
        """Return the joined system and developer text, and the other messages."""
        instructions, request_messages = [], []
        has_tool_calls = False
        for message in self.messages:
            # A chat that began on another model may hold calls to the client's tools.
            if message.role == "tool" or message.role == "function":
                if not has_tool_calls:
                    raise build_invalid_request(
                        f"A {message.role} message has no call before it; {_SERVER_TOOLS_REASON}."
                    )
                continue
            has_tool_calls = bool(message.tool_calls or message.function_call)
            text, files = _parse_content(message.content)
            if message.role == "user" or message.role == "assistant":
                request_messages.append(RequestMessage(message.role, text, files))
            elif files:
                raise build_invalid_request(f"A {message.role} message takes text only.")
            else:
                instructions.append(text)
        return "\n\n".join(instructions).strip(), request_messages


def build_unsupported_error(parameter: str, reason: str) -> Refused:
    return Refused("unsupported_parameter", f"`{parameter}` is not supported: {reason}.")


def _requires_tool_call(choice: object) -> bool:
    match choice:
        case None | "none" | "auto" | {"type": "allowed_tools", "allowed_tools": {"mode": "auto"}}:
            return False
    return True


def _parse_content(content: str | list[_Part] | None) -> tuple[str, list[RequestFile]]:
    if not isinstance(content, list):
        return content or "", []
    texts, files = [], []
    for part in content:
        match part:
            case _Text(text) | _Refusal(text):
                texts.append(text)
            case _Image(_ImageUrl(url) | str(url)):
                files.append(
                    RequestFile("image", data=url) if url[:5] == "data:" else RequestFile(url=url)
                )
            case _Audio(_InputAudio(data, format)):
                files.append(RequestFile(f"audio.{format}", data=data, is_audio_part=True))
            case _File(_FileData(None)):
                raise build_unsupported_error("file_id", "send the file itself in `file_data`")
            case _File(_FileData(data, name)):
                files.append(RequestFile(name or "", data=data))
    return "\n".join(texts), files
