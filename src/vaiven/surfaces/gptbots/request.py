"""The body of `POST /v2/conversation/message`, and its conversion to `RequestMessage`s."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from vaiven.surfaces.compat.messages import MAX_MESSAGES, RequestFile, RequestMessage
from vaiven.surfaces.http.request_context import build_invalid_request
from vaiven.surfaces.native.schemas import Variables


class _File(Struct):
    format: str | None = None
    name: str | None = None
    url: str | None = None
    base64_content: str | None = None


_Files = _File | Annotated[list[_File], Meta(max_length=100)] | None


class _Part(Struct):
    type: Literal["text", "image", "audio", "video", "document", "file"]
    text: str | None = None
    image: _Files = None
    audio: _Files = None
    video: _Files = None
    document: _Files = None
    file: _Files = None


class _Message(Struct):
    role: Literal["user", "assistant"]
    content: str | Annotated[list[_Part], Meta(max_length=100)]

    @property
    def parts(self) -> list[_Part]:
        return [_Part("text", self.content)] if isinstance(self.content, str) else self.content


class _Knowledge(Struct):
    data_ids: list[str] | None = None
    group_ids: list[str] | None = None


class ConversationConfig(Struct):
    short_term_memory: bool | None = None
    custom_variables: Variables | None = None
    knowledge: _Knowledge | None = None


class SendRequest(Struct):
    conversation_id: str
    response_mode: Literal["blocking", "streaming", "webhook"]
    messages: Annotated[list[_Message], Meta(min_length=1, max_length=MAX_MESSAGES)]
    conversation_config: ConversationConfig | None = None

    def get_config(self) -> ConversationConfig:
        config = self.conversation_config or ConversationConfig()
        if config.knowledge and (config.knowledge.data_ids or config.knowledge.group_ids):
            raise build_invalid_request(
                "`knowledge` ids are not supported: the agent's settings name its files."
            )
        return config

    def to_request_messages(self) -> list[RequestMessage]:
        return [
            RequestMessage(
                message.role,
                "\n".join(part.text for part in message.parts if part.type == "text" and part.text),
                [
                    file
                    for part in message.parts
                    if part.type != "text"
                    for file in _parse_files(part)
                ],
            )
            for message in self.messages
        ]


def _parse_files(part: _Part) -> list[RequestFile]:
    value = getattr(part, part.type)
    files: list[_File] = [value] if isinstance(value, _File) else value or []
    if value is None or not all(file.url or file.base64_content for file in files):
        raise build_invalid_request(f"Each file in `{part.type}` needs `url` or `base64_content`.")
    return [
        RequestFile(
            _build_file_name(file, part.type),
            file.url,
            file.base64_content or None,
            part.type == "audio",
        )
        for file in files
    ]


def _build_file_name(file: _File, part_type: str) -> str:
    """Append the extension if it is missing: it distinguishes CSV from plain text."""
    name, extension = file.name or part_type, f".{file.format.lstrip('.')}" if file.format else ""
    return name if name.lower().endswith(extension.lower()) else name + extension
