"""The values that channels exchange with the engine's inbox and outbox."""

from msgspec import Struct, field
from msgspec.structs import force_setattr

from vaiven.core.input_policy import Purpose


class Destination(Struct, frozen=True):
    channel: str
    """`AGENT/telegram`, `AGENT/whatsapp` or `AGENT/webhook`."""
    address: str = ""
    """The chat id, in the channel's format."""


class Batch(Struct, frozen=True, omit_defaults=True):
    """One send that an app delivers as several messages, such as an album or a long paste."""

    id: str
    is_last: bool = False
    """The next message is a new send, even if it has this `id`."""


class Attachment(Struct, frozen=True):
    id: str
    """The app's id for downloading the file."""
    name: str
    purpose: Purpose = "attachment"
    size: int = 0


class InboundMessage(Struct, frozen=True, omit_defaults=True):
    """An inbound message from any messaging app."""

    id: str
    chat: str
    sender: str
    sent_at: float
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    command: str | None = None
    """`new` or `start`."""
    unsupported: bool = False
    expects_more: bool = False
    language: str | None = None
    quoting: str | None = None
    """The id of the quoted message, if the app supplies only its id."""
    shared: bool = False
    """True for a group chat."""
    sequence: int = 0
    """Orders messages that have the same `sent_at`."""
    batch: Batch | None = None
    quoted_attachment: Attachment | None = None
    """The file of the quoted message."""
    edited_id: str | None = None
    """The id of the message that this edits. Empty if the app supplies neither id nor text."""
    undelivered_id: str | None = None
    """The id of a sent file that the app reports as undelivered."""
    _single_attachment: Attachment | None = field(name="attachment", default=None)
    """How 0.1.0 stored its only attachment."""

    def __post_init__(self) -> None:
        if self._single_attachment:
            force_setattr(self, "attachments", (self._single_attachment,))
            force_setattr(self, "_single_attachment", None)


class SentMessage(Struct, frozen=True):
    id: str
    """The app's message id."""
    conversation: str
    turn: int
    file: str | None = None
    """The id of the attached file."""
