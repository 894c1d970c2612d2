"""Parses Telegram updates into inbound messages, ignoring reactions and service messages."""

import hmac
import logging
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, ValidationError, convert, field
from msgspec.structs import replace

from vaiven.core.channels import Attachment, Batch, InboundMessage
from vaiven.core.input_policy import Purpose
from vaiven.core.parts import sanitize_text
from vaiven.core.settings.channels import TelegramSettings
from vaiven.environment import read_secret
from vaiven.surfaces.channels.base import format_placeholder, format_quote, format_reply_quote

logger = logging.getLogger(__name__)

_UNSUPPORTED_FIELDS = {
    "story",
    "game",
    "paid_media",
    "invoice",
    "giveaway",
    "checklist",
    "rich_message",
}
_MIN_PASTE_CHUNK_LENGTH = 2048
"""Telegram Desktop cuts a long paste at a break in the second half of the 4,096 limit."""
_DEFAULT_FILE_NAMES = {
    "animation": "animation.mp4",
    "audio": "audio",
    "video": "video.mp4",
    "video_note": "video.mp4",
    "document": "document",
}


class Peer(Struct):
    """A user or a chat."""

    id: int
    type: str = ""
    is_bot: bool = False
    username: str = ""
    first_name: str = ""
    language_code: str | None = None


class _File(Struct):
    file_id: str
    file_name: str = ""
    file_size: int = 0
    width: int = 0


class _Entity(Struct):
    url: str = ""


class _Message(Struct):
    message_id: int
    date: int
    chat: Peer
    sender: Peer | None = field(name="from", default=None)
    edit_date: int = 0
    message_thread_id: int = 0
    is_topic_message: bool = False
    media_group_id: str | None = None
    text: str = ""
    caption: str = ""
    entities: list[_Entity] = []
    caption_entities: list[_Entity] = []
    reply_to_message: _Message | None = None
    forum_topic_created: dict[str, Any] | None = None
    quote: dict[str, Any] | None = None
    forward_origin: dict[str, Any] | None = None
    photo: list[_File] = []
    voice: _File | None = None
    animation: _File | None = None
    audio: _File | None = None
    video: _File | None = None
    video_note: _File | None = None
    document: _File | None = None
    sticker: dict[str, Any] | None = None
    location: dict[str, Any] | None = None
    venue: dict[str, Any] | None = None
    contact: dict[str, Any] | None = None
    poll: dict[str, Any] | None = None
    dice: dict[str, Any] | None = None

    @property
    def replied_message(self) -> _Message | None:
        """The message replied to, except a topic's root, which all its messages reply to."""
        replied = self.reply_to_message
        return replied if replied and replied.forum_topic_created is None else None


def derive_webhook_secret(settings: TelegramSettings) -> str:
    """Derive the secret from the bot token, so that all nodes agree without a setting."""
    return hmac.new(read_secret(settings.token_env).encode(), b"webhook", "sha256").hexdigest()


class UpdateParser:
    def __init__(self, settings: TelegramSettings, bot: Peer) -> None:
        self._allow = settings.allow
        self._bot = bot
        self._mention = re.compile(rf"@{re.escape(bot.username)}\b", re.IGNORECASE)
        self._addressed_albums: dict[int, str] = {}
        """By chat id, the latest album addressed to the bot. Only one item has the mention."""

    def parse_updates(self, updates: Iterable[dict[str, Any]]) -> list[InboundMessage]:
        inbound_messages = []
        for update in updates:
            if not (raw_message := update.get("message") or update.get("edited_message")):
                continue
            try:
                message = convert(raw_message, _Message)
            except ValidationError as error:
                logger.warning("A Telegram update could not be parsed: %s", error)
                continue
            sender = message.sender
            if not (
                sender and self._is_addressed(message) and self._is_allowed(sender, message.chat)
            ):
                continue
            inbound = self._convert_message(
                message, sender, bool(_UNSUPPORTED_FIELDS & raw_message.keys())
            )
            if "message" in update:
                inbound_messages.append(inbound)
            # A live location is edited at each move, and would restart the reply each time.
            elif not (message.location or inbound.unsupported):
                edit_id = f"{inbound.id}:{update.get('update_id')}"
                edited_at = message.edit_date or message.date
                inbound_messages.append(
                    replace(inbound, id=edit_id, sent_at=edited_at, edited_id=inbound.id)
                )
        return [
            parsed
            for parsed in inbound_messages
            if parsed.text or parsed.attachments or parsed.command or parsed.unsupported
        ]

    def _is_addressed(self, message: _Message) -> bool:
        if message.chat.type == "private":
            return True
        replied, album_id = message.replied_message, message.media_group_id
        is_addressed = bool(
            self._mention.search(message.text or message.caption)
            or (replied and replied.sender and replied.sender.id == self._bot.id)
            or (album_id and self._addressed_albums.get(message.chat.id) == album_id)
        )
        if is_addressed and album_id:
            self._addressed_albums[message.chat.id] = album_id
        return is_addressed

    def _is_allowed(self, sender: Peer, chat: Peer) -> bool:
        names = {str(sender.id), str(chat.id), f"@{sender.username.lower()}"} - {"@"}
        if self._allow == "everyone" or names & {entry.lower() for entry in self._allow}:
            return True
        logger.info("Telegram user %d in chat %d is not in `allow`", sender.id, chat.id)
        return False

    def _convert_message(
        self, message: _Message, sender: Peer, unsupported: bool
    ) -> InboundMessage:
        is_group, is_forwarded = message.chat.type != "private", message.forward_origin is not None
        own_text = self._mention.sub("", _get_message_text(message)).strip()
        command = re.fullmatch(r"/(new)|/(start)(?: \S+)?", own_text) if not is_forwarded else None
        attachment = _get_attachment(message)
        lines = [
            format_quote(f"Forwarded from {_get_forward_origin_name(message)}", own_text)
            if is_forwarded
            else own_text
        ]
        quoted_attachment = None
        if (own_text or attachment) and (message.quote or message.replied_message):
            file = _get_attachment(message.replied_message) if message.replied_message else None
            replied_text = (
                _get_message_text(message.replied_message) if message.replied_message else ""
            )
            replied_text = replied_text or (file.name if file else "")
            lines.insert(0, format_reply_quote((message.quote or {}).get("text") or replied_text))
            if file and (
                own_text or not message.media_group_id
            ):  # Each album item repeats the reply.
                quoted_attachment = replace(file, purpose="attachment")
        if (own_text or attachment) and is_group:
            lines.insert(0, format_placeholder("From", sender.first_name))
        topic = f":{message.message_thread_id}" if message.is_topic_message else ""
        lacks_caption = attachment is not None and attachment.purpose != "voice" and not own_text
        return InboundMessage(
            id=f"{self._bot.id}:{message.chat.id}:{message.message_id}",
            chat=f"{message.chat.id}{topic}",
            sender=str(sender.id),
            sent_at=message.date,
            text=sanitize_text("\n".join(filter(None, lines))),
            attachments=(attachment,) if attachment else (),
            command=command[1] or command[2] if command else None,
            unsupported=unsupported,
            expects_more=lacks_caption or is_forwarded or message.media_group_id is not None,
            language=sender.language_code,
            shared=is_group,
            sequence=message.message_id,
            batch=_get_batch(message, sender),
            quoted_attachment=quoted_attachment,
        )


def _get_batch(message: _Message, sender: Peer) -> Batch | None:
    if message.forward_origin is not None:
        return Batch(f"forward {sender.id}")
    if message.media_group_id:
        return Batch(f"album {message.media_group_id}")
    if message.text:
        is_last = _get_utf16_length(message.text) < _MIN_PASTE_CHUNK_LENGTH
        return Batch(f"text {sender.id}", is_last)
    return None


def _get_utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _get_attachment(message: _Message) -> Attachment | None:
    if voice := message.voice:
        # A forwarded voice note is not the sender's own speech.
        purpose: Purpose = "attachment" if message.forward_origin else "voice"
        return Attachment(voice.file_id, "voice.ogg", purpose, voice.file_size)
    if message.photo:
        largest = max(message.photo, key=lambda size: size.width)
        return Attachment(largest.file_id, "photo.jpg", size=largest.file_size)
    for kind, name in _DEFAULT_FILE_NAMES.items():
        if file := getattr(message, kind):
            return Attachment(
                file.file_id, sanitize_text(file.file_name) or name, size=file.file_size
            )
    return None


def _get_message_text(message: _Message) -> str:
    if location := message.location:
        venue_fields = map((message.venue or {}).get, ("title", "address"))
        return format_placeholder(
            "Location", *venue_fields, location.get("latitude"), location.get("longitude")
        )
    if contact := message.contact:
        return format_placeholder(
            "Contact", *map(contact.get, ("first_name", "last_name", "phone_number"))
        )
    if poll := message.poll:
        options = (option.get("text") for option in poll.get("options", ()))
        return format_placeholder("Poll", poll.get("question"), *options)
    if message.sticker or message.dice:
        return format_placeholder(
            "Sticker", *map((message.sticker or message.dice or {}).get, ("emoji", "value"))
        )
    links = [entity.url for entity in (*message.entities, *message.caption_entities) if entity.url]
    return "\n".join(
        [message.text or message.caption, *(format_placeholder("Link", url) for url in links)]
    )


def _get_forward_origin_name(message: _Message) -> str:
    origin = message.forward_origin or {}
    peer = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    name = peer.get("first_name") or peer.get("title") or origin.get("sender_user_name")
    return str(name or "someone else")
