"""Uploads the files of request messages, which are inline or referenced by URL."""

import asyncio
import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vaiven.attachments.storage import sanitize_file_name
from vaiven.core.errors import Refused
from vaiven.core.input_policy import InputPolicy, Purpose
from vaiven.core.parts import Audio, FilePart, Message, Part, Text, sanitize_text
from vaiven.core.size_limits import report_type_limit
from vaiven.engine.conversation import Conversation
from vaiven.surfaces.http.request_context import build_invalid_request
from vaiven.surfaces.url_download import download_url

MAX_MESSAGES = 5000
_MAX_HISTORY_CHARACTERS = 4_000_000
_MAX_HISTORY_FILES = 50
_MAX_CONCURRENT_DOWNLOADS = 4


@dataclass(frozen=True, slots=True)
class RequestFile:
    name: str = ""
    url: str | None = None
    data: str | None = None
    """Base64, bare or as a data URL."""
    is_audio_part: bool = False
    """True for an audio part, which may be the user's voice message."""


@dataclass(frozen=True, slots=True)
class RequestMessage:
    role: Literal["user", "assistant"]
    text: str
    files: Sequence[RequestFile] = ()


@dataclass(frozen=True, slots=True)
class UploadedFiles:
    files: Sequence[FilePart] = ()
    voice: FilePart | None = None


def get_max_body_bytes(input_policy: InputPolicy) -> int:
    """Return a limit that fits the largest file in base64, plus a history."""
    return 2 * input_policy.max_upload_bytes + 2**24


def split_history(
    request_messages: Sequence[RequestMessage],
) -> tuple[Sequence[RequestMessage], RequestMessage]:
    """Split `request_messages` into the history and the message to answer."""
    if not request_messages or request_messages[-1].role != "user":
        raise build_invalid_request("The last of `messages` must be the user's.")
    if sum(len(message.text) for message in request_messages) > _MAX_HISTORY_CHARACTERS:
        raise Refused(
            "text_too_long", f"The history is over {_MAX_HISTORY_CHARACTERS:,} characters."
        )
    return request_messages[:-1], request_messages[-1]


async def upload_message_files(
    conversation: Conversation, message: RequestMessage
) -> UploadedFiles:
    if not message.files:
        return UploadedFiles()
    input_policy = await conversation.agent.get_input_policy()
    voice = _find_voice_file(message, input_policy)
    attachments = [file for file in message.files if file is not voice]
    input_policy.check_message(message.text, attachments, voice is not None)
    return UploadedFiles(
        [await _upload_file(conversation, file, "attachment") for file in attachments],
        await _upload_file(conversation, voice, "voice") if voice else None,
    )


async def import_history(
    conversation: Conversation, history: Sequence[RequestMessage]
) -> tuple[Message, ...]:
    request_files = [
        (message, file) for message in history if message.role == "user" for file in message.files
    ]
    uploaded_parts: dict[int, Part] = {}
    if request_files := request_files[-_MAX_HISTORY_FILES:]:
        input_policy = await conversation.agent.get_input_policy()
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_DOWNLOADS)

        async def upload_one(message: RequestMessage, file: RequestFile) -> None:
            async with semaphore:
                is_voice = file is _find_voice_file(message, input_policy)
                uploaded_parts[id(file)] = await _upload_history_file(conversation, file, is_voice)

        for error in await asyncio.gather(
            *(upload_one(*pair) for pair in request_files), return_exceptions=True
        ):
            if error is not None:
                raise error

    messages: list[Message] = []
    turn = 0
    for message in history:
        parts = [
            uploaded_parts.get(id(file)) or _build_unavailable_note(file, "")
            for file in message.files
        ]
        parts += [Text(sanitize_text(message.text))] if message.text.strip() else []
        if parts:
            turn += bool(messages) and messages[-1].role == "assistant"
            messages.append(Message("", message.role, turn, tuple(parts), 0))
    return tuple(messages)


def _find_voice_file(message: RequestMessage, input_policy: InputPolicy) -> RequestFile | None:
    """Return the first audio part, unless the message has text and it can be an attachment."""
    can_attach = (
        "audio" in input_policy.types and len(message.files) <= input_policy.input.max_attachments
    )
    if can_attach and (message.text.strip() or input_policy.input.voice == "off"):
        return None
    return next((file for file in message.files if file.is_audio_part), None)


async def _upload_history_file(
    conversation: Conversation, file: RequestFile, is_voice: bool
) -> Part:
    """Upload `file`, or return a note if refused: the caller resends it in every request."""
    try:
        part = await _upload_file(conversation, file, "voice" if is_voice else "attachment")
    except Refused as error:
        if error.retry_after is not None:
            raise
        return _build_unavailable_note(file, error.message)
    if not is_voice:
        return part
    if conversation.agent.settings.input.voice == "audio_message":
        return Audio(part.id, part.name, part.format, part.media_type, part.size, purpose="voice")
    return Text(await conversation.transcribe_recording(part.id), part.id)


def _build_unavailable_note(file: RequestFile, cause: str) -> Text:
    note = f'You have not been given the file "{sanitize_file_name(file.name)}". {cause}'
    return Text(f"[{note.strip()}]")


async def _upload_file(conversation: Conversation, file: RequestFile, purpose: Purpose) -> FilePart:
    input_policy = await conversation.agent.get_input_policy()
    input_policy.check_uploads()
    if file.data is not None:
        data = await asyncio.to_thread(_decode_base64, file.data, sanitize_file_name(file.name))
        return await conversation.upload(data, file.name, purpose, reuse=True)
    allowed_networks = conversation.settings.server.allowed_private_networks
    with conversation.create_temporary_file() as temporary_file:
        with report_type_limit(input_policy, file.name or ""):
            name = await download_url(
                file.url or "", temporary_file, input_policy.max_upload_bytes, allowed_networks
            )
        temporary_file.seek(0)
        return await conversation.upload(temporary_file, file.name or name, purpose, reuse=True)


def _decode_base64(data: str, name: str) -> bytes:
    if data.startswith("data:"):
        data = data.partition(",")[2]
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise build_invalid_request(f"The content of {name} is not valid base64.") from None
