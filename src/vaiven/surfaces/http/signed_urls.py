"""Adds a signed URL to each outgoing file part, which is stored by id only."""

from dataclasses import dataclass
from urllib.parse import quote

from msgspec.structs import replace

from vaiven.core.events import (
    Event,
    MessageAccepted,
    MessagePosted,
    PartAdded,
    ReplyCompleted,
    ReplyStopped,
)
from vaiven.core.parts import Message, Part, is_file
from vaiven.engine.credentials import Credentials


@dataclass(frozen=True, slots=True)
class UrlSigner:
    credentials: Credentials
    base_url: str
    conversation_id: str

    def build_url(self, file_id: str, name: str) -> str:
        signature = self.credentials.sign_file(self.conversation_id, file_id)
        return f"{self.base_url}/api/files/{signature}/{quote(name, '')}"

    def sign_part(self, part: Part) -> Part:
        if not is_file(part):
            return part
        return replace(part, url=self.build_url(part.id, part.name))

    def sign_message(self, message: Message) -> Message:
        return replace(message, parts=tuple(map(self.sign_part, message.parts)))

    def sign_event(self, event: Event) -> Event:
        if isinstance(event, PartAdded):
            return replace(event, part=self.sign_part(event.part))
        if isinstance(event, MessageAccepted | MessagePosted):
            return replace(event, message=self.sign_message(event.message))
        if isinstance(event, ReplyCompleted | ReplyStopped):
            return replace(event, parts=tuple(map(self.sign_part, event.parts)))
        return event
