"""Sends a complete reply as app messages: text, files, notices, then speech."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

import msgspec

from vaiven.attachments.images import fit_image
from vaiven.attachments.pixel_format import is_8_bit_rgb
from vaiven.core.channels import SentMessage
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.formats import FORMATS, Format
from vaiven.core.parts import Audio, FilePart, Message, Notice
from vaiven.core.turns import MAX_BATCHED_MESSAGES
from vaiven.engine.conversation import Conversation
from vaiven.engine.delivery.dispatcher import DeliveryStep, PendingDelivery
from vaiven.readers import get_format
from vaiven.surfaces.channels.adapter import Channel
from vaiven.surfaces.channels.base import OutgoingFile
from vaiven.surfaces.channels.hidden_tools import get_hidden_tool_names, remove_tool_mentions
from vaiven.surfaces.channels.localization import localize_notice
from vaiven.surfaces.channels.markup import TextChunk, split_markdown, split_plain_text
from vaiven.surfaces.compat.audio import get_tts_settings, synthesize_text
from vaiven.surfaces.http.signed_urls import UrlSigner
from vaiven.tasks import log_failure

_OPUS = FORMATS["ogg"]
_MAX_MESSAGES_PER_TURN = 21 + MAX_BATCHED_MESSAGES


class ReplyAddress(msgspec.Struct, frozen=True, array_like=True):
    chat: str
    message: str = ""
    """The id of the user's latest message."""
    language: str | None = None


@dataclass
class ReplySender:
    channel: Channel

    def __post_init__(self) -> None:
        self.presence_interval_seconds = self.channel.client.typing_interval_seconds

    async def show_presence(self, address: str) -> None:
        decoded = msgspec.json.decode(address, type=ReplyAddress)
        await self.channel.client.show_typing(decoded.chat, decoded.message)

    async def build_steps(self, pending_delivery: PendingDelivery) -> Sequence[DeliveryStep]:
        reply, delivery = pending_delivery.reply, pending_delivery.delivery
        conversation = await self.channel.engine.conversation(delivery.conversation)
        address = msgspec.json.decode(delivery.address, type=ReplyAddress)
        hidden_names = get_hidden_tool_names(conversation.agent, pending_delivery)
        reply_text = await asyncio.to_thread(remove_tool_mentions, reply.text, hidden_names)
        filtered_text = None if reply_text == reply.text else reply_text
        transmitter = _ReplyTransmitter(
            self.channel, conversation, address, reply.turn, filtered_text
        )
        # A failed reply holds only tool output. A stopped reply's text is incomplete.
        reply_text = "" if reply.status == "stopped" else reply_text
        text_chunks = await asyncio.to_thread(
            split_markdown, reply_text, self.channel.adapter.dialect
        )
        notices = [Notice("failed", "")] * (reply.status == "failed")
        if reply.status == "completed":
            notices = await _list_turn_notices(conversation, reply)
        return [
            *(partial(transmitter.send_text, chunk) for chunk in text_chunks),
            *(partial(transmitter.send_file, part) for part in reply.files if not _is_speech(part)),
            *(partial(transmitter.send_notice, notice) for notice in notices),
            *(partial(transmitter.send_file, part) for part in reply.files if _is_speech(part)),
        ]

    async def replace_undelivered_file(self, chat_id: str, message_id: str) -> None:
        """Send a link or notice for the file `message_id`, which the app failed to deliver."""
        if (sent := await self.channel.outbox.find_sent_message(message_id)) is None:
            return
        _, file = await self.channel.inbox.find_content(sent.conversation, message_id)
        if file:
            conversation = await self.channel.engine.conversation(sent.conversation)
            transmitter = _ReplyTransmitter(
                self.channel, conversation, ReplyAddress(chat_id), sent.turn
            )
            await transmitter.send_link_or_notice(file)


def _is_speech(part: FilePart) -> bool:
    return isinstance(part, Audio) and part.purpose == "speech"


def _build_voice_note(audio: bytes) -> OutgoingFile:
    return OutgoingFile(audio, "voice.ogg", _OPUS, is_voice=True)


async def _list_turn_notices(conversation: Conversation, reply: Message) -> list[Notice]:
    """Return the distinct notices of `reply` and of the messages that it answers."""
    page = await conversation.messages((reply.turn + 1, 0), _MAX_MESSAGES_PER_TURN)
    user_messages = [m for m in page.messages if m.turn == reply.turn and m.role == "user"]
    return list(dict.fromkeys(n for message in (*user_messages, reply) for n in message.notices))


@dataclass
class _ReplyTransmitter:
    channel: Channel
    conversation: Conversation
    address: ReplyAddress
    turn: int
    filtered_text: str | None = None
    """The text that is sent, if a sentence of the reply was withheld."""

    async def send_text(self, chunk: TextChunk) -> None:
        await self._record_sent_message(
            await self.channel.client.send_text(self.address.chat, chunk)
        )

    async def send_notice(self, notice: Notice) -> None:
        await self._send_plain_text(
            await localize_notice(notice, self.conversation, self.address.language)
        )

    async def send_file(self, part: FilePart) -> None:
        """Send `part`. If the app rejects it permanently, send a link or a notice instead."""
        try:
            sent_id = await self.channel.client.send_file(
                self.address.chat, await self._build_outgoing_file(part)
            )
        except (Refused, ServiceError) as error:
            if error.retry_after is not None or getattr(error, "retryable", False):
                raise
            log_failure(f"File {part.id} could not be sent", error)
            await self.send_link_or_notice(part)
        else:
            await self._record_sent_message(sent_id, part.id)

    async def send_link_or_notice(self, part: FilePart) -> None:
        public_url = self.channel.engine.settings.server.public_url
        if public_url and not _is_speech(part):
            url_signer = UrlSigner(
                self.channel.engine.credentials, public_url.rstrip("/"), self.conversation.id
            )
            signed_part = url_signer.sign_part(part)
            await self._send_plain_text(f"{part.name}\n{getattr(signed_part, 'url', '')}")
        else:
            await self.send_notice(Notice("not_spoken" if _is_speech(part) else "not_sent", ""))

    async def _build_outgoing_file(self, part: FilePart) -> OutgoingFile:
        agent, file_format = self.conversation.agent, get_format(part.format)
        if _is_speech(part) and self.filtered_text is not None:
            # The stored speech has the withheld sentences too.
            clips = await synthesize_text(agent, self.filtered_text, get_tts_settings(agent))
            return _build_voice_note(await agent.speech.encode_clips(clips, _OPUS))
        path = await self.conversation.get_file_path(part.id)
        if isinstance(part, Audio) and (_is_speech(part) or part.transcript):
            return _build_voice_note(await agent.speech.convert_audio(path, _OPUS))
        if file_format.type == "image" and not await self._is_supported_image(
            part, file_format, path
        ):
            image_capabilities = self.channel.client.image_capabilities
            image, file_format = (
                await agent.file_processor.run_short_job(fit_image, path, image_capabilities)
            )[0]
            name = PurePath(part.name).stem + file_format.extensions[0]
            return OutgoingFile(image, name, file_format)
        return OutgoingFile(await asyncio.to_thread(path.read_bytes), part.name, file_format)

    async def _is_supported_image(self, part: FilePart, image_format: Format, path: Path) -> bool:
        client = self.channel.client
        if (
            image_format.name not in client.image_capabilities.formats
            or part.size > client.image_capabilities.max_image_bytes
        ):
            return False
        file_processor = self.conversation.agent.file_processor
        return not client.requires_8_bit_rgb or await file_processor.run_short_job(
            is_8_bit_rgb, path
        )

    async def _send_plain_text(self, plain_text: str) -> None:
        for chunk in split_plain_text(plain_text, self.channel.adapter.dialect):
            await self.send_text(chunk)

    async def _record_sent_message(self, sent_id: str | None, file_id: str | None = None) -> None:
        if sent_id:
            message = SentMessage(sent_id, self.conversation.id, self.turn, file_id)
            await self.channel.outbox.record_sent_message(message)
