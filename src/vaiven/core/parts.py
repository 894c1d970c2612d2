"""A message is a list of parts. There are six part types, and every surface uses the same six."""

from collections.abc import Iterable
from typing import ClassVar, Literal, TypeIs, assert_never

from msgspec import Struct

from vaiven.core.formats import FileType


class Text(Struct, frozen=True, tag="text", omit_defaults=True):
    text: str
    recording: str | None = None
    """The id of the recording that this text was transcribed from."""


class Stored(Struct, frozen=True, omit_defaults=True):
    """A part whose bytes are in the blob store, under `id`."""

    type: ClassVar[FileType]
    id: str
    name: str
    format: str
    media_type: str
    size: int
    url: str | None = None
    """A signed, expiring URL. It is generated on output, and never stored."""


class Image(Stored, frozen=True, tag="image"):
    type: ClassVar[FileType] = "image"


class Audio(Stored, frozen=True, tag="audio"):
    type: ClassVar[FileType] = "audio"
    purpose: Literal["attachment", "voice", "speech"] = "attachment"
    """`voice` is a user's recording; `speech` is a synthesized reply."""
    transcript: str | None = None


class Video(Stored, frozen=True, tag="video"):
    type: ClassVar[FileType] = "video"


class Document(Stored, frozen=True, tag="document"):
    type: ClassVar[FileType] = "document"


class File(Stored, frozen=True, tag="file"):
    type: ClassVar[FileType] = "file"


FilePart = Image | Audio | Video | Document | File
Part = Text | FilePart

PART_CLASSES: dict[FileType, type[FilePart]] = {
    part.type: part for part in (Image, Audio, Video, Document, File)
}


class Notice(Struct, frozen=True):
    """A notice for the user, such as that a file was truncated."""

    code: str
    message: str


class Message(Struct, frozen=True, omit_defaults=True):
    id: str
    role: Literal["user", "assistant"]
    turn: int
    parts: tuple[Part, ...]
    created_at: float
    status: Literal["completed", "stopped", "failed"] | None = None
    """How an assistant's reply ended."""
    notices: tuple[Notice, ...] = ()
    feedback: Literal["positive", "negative"] | None = None

    @property
    def text(self) -> str:
        return join_text_parts(self.parts)

    @property
    def files(self) -> list[FilePart]:
        return list_files(self.parts)


def is_file(part: Part) -> TypeIs[FilePart]:
    """The one test for a file, so that a new part type fails type checking until it is handled."""
    match part:
        case Text():
            return False
        case Stored():
            return True
        case _:
            assert_never(part)


def list_files(parts: Iterable[Part]) -> list[FilePart]:
    return list(filter(is_file, parts))


def is_voice(part: Part) -> bool:
    return isinstance(part, Audio) and part.purpose == "voice"


def is_typed_text(part: Part) -> bool:
    return isinstance(part, Text) and part.recording is None


def join_text_parts(parts: tuple[Part, ...]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))


def sanitize_text(text: str) -> str:
    """Remove NUL and replace lone surrogates, which databases and JSON encoders reject."""
    # Runs for every token, and most tokens are printable.
    if text.isprintable() or (text := text.replace("\0", "")).isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
