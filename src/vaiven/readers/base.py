"""The reader interface, and the errors and formatting that readers share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from vaiven.core.errors import Refused
from vaiven.core.formats import Format
from vaiven.core.parts import Notice
from vaiven.readers import limits
from vaiven.workers import run_step

type HiddenKind = Literal[
    "comments", "deleted text", "hidden slides", "hidden text", "speaker notes"
]

IMAGES_NOT_EXTRACTED = Notice("pictures_not_read", "The text was read, but not its pictures.")


@dataclass(frozen=True)
class Reading:
    text: str
    extent: str
    """The file's full size as text, such as "12 pages"."""
    pages: int | None = None
    notices: tuple[Notice, ...] = ()


@dataclass
class ResourceBudget:
    """The remaining limits of one upload, shared by all the files nested in it."""

    members: int = limits.MAX_MEMBERS
    unpacked_bytes: int = limits.MAX_UNPACKED_BYTES
    ocr_pages: int = limits.MAX_OCR_PAGES

    def charge_unpacked(self, member_count: int, byte_count: int) -> None:
        self.members -= member_count
        self.unpacked_bytes -= byte_count
        if self.members < 0:
            raise build_limit_error(f"It holds more than {limits.MAX_MEMBERS:,} files.")
        if self.unpacked_bytes < 0:
            raise build_limit_error(
                f"It unpacks to more than {limits.MAX_UNPACKED_BYTES // 10**6} MB."
            )


@dataclass(frozen=True)
class Job:
    path: Path
    name: str
    format: Format
    progress: Callable[[int, int], None]
    """Takes done and total. A slow reader calls it with 0 once the file is validated."""
    describe: Callable[[bytes], str] | None
    """Returns the description of a JPEG. None when no vision model is configured."""
    transcribe: Callable[[Path], list[tuple[float, str]]]
    """Returns the start time in seconds and the text of each segment of a recording."""
    depth: int = 0
    """The nesting depth in archives or emails."""
    allowance: ResourceBudget = field(default_factory=ResourceBudget)
    visible_only: bool = False
    """True for knowledge: omit hidden text and slides, speaker notes and comments."""
    omitted_content: set[HiddenKind] = field(default_factory=set)
    """What `visible_only` has omitted, here and in the files inside this one."""

    def run_step[T](self, step: Callable[[], T]) -> T:
        """Run a slow `step`, such as OCR of a page. The job may be preempted before it."""
        result, self.allowance.ocr_pages = run_step(lambda: (step(), self.allowance.ocr_pages))
        return result

    def filter_comments(self, comments: Sequence[str]) -> Sequence[str]:
        if comments and self.visible_only:
            self.omitted_content.add("comments")
            return ()
        return comments


type Reader = Callable[[Job], Reading]


@dataclass(frozen=True)
class FormatReader:
    """Registers a reader. An entry point in the group `vaiven.readers` names one of these."""

    format: Format
    read: Reader | str
    """The reader, or "module:function" to import it on first use."""
    gives: str = ""
    """A description of the extracted text, for the table in the docs."""
    detect: Callable[[bytes, str], bool] | None = None
    """Detects a new format from a file's first 8 KB and its name."""


def build_damaged_error(message: str = "The file is damaged or incomplete.") -> Refused:
    return Refused("damaged_file", message)


def build_password_error() -> Refused:
    return Refused("password_protected", "The file is protected by a password. Send it without.")


def build_limit_error(message: str) -> Refused:
    return Refused("file_too_complex", message)


def format_placeholder(alt_text: str = "") -> str:
    return f"[Picture, not read: {alt_text}]" if alt_text else "[Picture, not read]"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_length(text: str) -> str:
    """Format the length of unpaged `text` in characters: not every script delimits words."""
    return format_count(len(text), "character")
