"""The input and output types of prompt building."""

from collections.abc import Collection
from dataclasses import dataclass, field

from vaiven.attachments.resolver import (
    ExtractedFile,
)
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.parts import Notice
from vaiven.models.base import Entry, Media

type Content = list[str | Media]


@dataclass(frozen=True, slots=True)
class TargetModel:
    """The model that a prompt is for."""

    name: str
    capabilities: ModelCapabilities
    budget: int
    """Tokens for everything but the instructions, the tools and the reply."""
    caller: str = ""
    excluded_file_ids: Collection[str] = ()
    """Ids of files that must not be sent as media."""


@dataclass(slots=True)
class BuiltPrompt:
    instructions: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    media_file_ids: list[str] = field(default_factory=list)
    shortened_files: list[ExtractedFile] = field(default_factory=list)
