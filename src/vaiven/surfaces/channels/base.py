"""The client protocol that each messaging app implements, and helpers that the clients share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO, Protocol

from vaiven.core.channels import Attachment
from vaiven.core.errors import ServiceError
from vaiven.core.formats import Format
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.size_limits import TransferTooLarge
from vaiven.engine.delivery.inbox import Inbox
from vaiven.surfaces.channels.markup import TextChunk

if TYPE_CHECKING:
    import httpx

_MAX_QUOTED_CHARACTERS = 2000


@dataclass(frozen=True, slots=True)
class OutgoingFile:
    content: bytes
    name: str
    format: Format
    is_voice: bool = False

    @property
    def size(self) -> int:
        return len(self.content)


class ChannelClient(Protocol):
    """Methods raise `ServiceError`. A send returns the message's id if the app later refers to the
    message by id alone."""

    image_capabilities: ModelCapabilities
    """The images that the app displays inline. Others are converted first."""
    requires_8_bit_rgb: bool
    typing_interval_seconds: float

    async def receive_updates(self, inbox: Inbox, public_url: str | None) -> None:
        """Register the app's webhook, or poll into `inbox` forever."""

    async def send_text(self, chat_id: str, chunk: TextChunk) -> str | None: ...

    async def send_file(self, chat_id: str, file: OutgoingFile) -> str | None: ...

    async def show_typing(self, chat_id: str, message_id: str) -> None: ...

    async def download_attachment(
        self, attachment: Attachment, output_file: BinaryIO, max_bytes: int
    ) -> None: ...


def build_app_error(
    detail: str, retryable: bool = False, retry_after: float | None = None
) -> ServiceError:
    return ServiceError("app_failed", "A call to the app failed.", detail, retryable, retry_after)


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TransferTooLarge(max_bytes)


async def save_response(response: httpx.Response, output_file: BinaryIO, max_bytes: int) -> None:
    if response.status_code != 200:
        raise build_app_error(f"a download got status {response.status_code}", retryable=True)
    async for chunk in response.aiter_bytes():
        output_file.write(chunk)
        check_size(output_file.tell(), max_bytes)


def format_quote(heading: str, text: str) -> str:
    """Prefix every line, so that `text` stays attributed to its author after messages merge."""
    return "\n".join([f"[{heading}]", *(f"> {line}" for line in text.splitlines())])


def format_reply_quote(text: str) -> str:
    return format_quote("In reply to", text[:_MAX_QUOTED_CHARACTERS] or "(an earlier message)")


def format_placeholder(kind: str, *fields: object) -> str:
    """Return text for content that has none, such as a location."""
    joined_fields = ", ".join(str(field) for field in fields if field not in (None, ""))
    return f"[{kind}: {joined_fields}]" if joined_fields else f"[{kind}]"
