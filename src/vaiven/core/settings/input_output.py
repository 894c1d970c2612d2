"""`[agents.NAME.input]` and `[agents.NAME.output]`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from vaiven.core.formats import FILE_TYPES, FileType
from vaiven.core.settings.base import SettingsTable


def _validate_language_tag(tag: str) -> str:
    if tag != "auto" and not re.fullmatch(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8})*", tag):
        raise ValueError('write a language tag, such as "es" or "pt-BR"')
    return tag


Language = Annotated[str, AfterValidator(_validate_language_tag)]


class InputSettings(SettingsTable):
    voice: Literal["off", "speech_to_text", "audio_message"] = "speech_to_text"
    """How a recording is handled: rejected, transcribed, or sent to the model as audio."""
    asr: str = "local"
    """The service that transcribes: `local`, or an entry of `[models]`."""
    asr_languages: tuple[Language, ...] = ()
    """One language sets it, several limit detection to them, none detects any."""
    vocabulary: tuple[str, ...] = ()
    """Names and terms that the transcriber should expect."""
    attachments: Literal["off", "llm", "system", "auto"] = "auto"
    """What the model receives: nothing, the file, its text, or whichever the model can take."""
    attachment_types: tuple[FileType, ...] = FILE_TYPES
    """The part types that may be attached."""
    max_attachments: int = Field(1, ge=1, le=9)
    """Files per message."""
    vision_model: str | None = None
    """An entry of `[models]` that describes images and video frames, beside OCR."""
    send_mode: Literal["interruptible", "single_turn"] = "interruptible"
    """Whether a message sent during a reply joins its turn or is refused."""
    merge_seconds: float = Field(5, ge=0, le=600)
    """The maximum interval between two messages of one turn."""
    merge_messages: int = Field(5, ge=1, le=20)
    """The maximum number of messages in one turn."""


class TtsSettings(SettingsTable):
    service: str = "local"
    """The speech synthesis service: `local`, or an entry of `[models]`."""
    voice: str = "en_US-ljspeech-medium"
    """The voice; `vaiven voices` lists them."""
    voices: dict[Language, str] = Field(default_factory=dict)
    """A voice per language, used in place of `voice` for replies in that language."""
    when: Literal["always", "voice"] = "always"
    """Speak every reply, or only the replies to a voice message."""


class OutputSettings(SettingsTable):
    language: Language = "auto"
    """The reply language, or `auto` to match the user's. Guidance, not a guarantee."""
    show_tool_status: bool = False
    """Show each tool's label and whether it is running, done or failed."""
    show_workflow_status: bool = False
    """The same for workflows and their steps."""
    tts: TtsSettings | None = None
    """Speak the replies. Absent: off."""
