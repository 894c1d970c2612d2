"""The ASR and TTS interfaces, and their result types."""

import io
import wave
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from vaiven.core.parts import Notice


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    """Empty when no speech was detected."""
    language: str | None
    segments: tuple[tuple[float, str], ...]
    """The start time in seconds and the text of each segment."""
    seconds: float


@dataclass(frozen=True, slots=True)
class AudioClip:
    """Audio as 16-bit little-endian mono PCM."""

    pcm: bytes
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.pcm) / 2 / self.sample_rate

    def encode_wav(self) -> bytes:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, self.sample_rate, 0, "NONE", ""))
            writer.writeframes(self.pcm)
        return file.getvalue()


@dataclass(frozen=True, slots=True)
class Voice:
    name: str
    language: str | None
    """A BCP 47 tag, or None if the voice is multilingual or its language is unknown."""
    note: str = ""


class Asr(Protocol):
    async def transcribe(
        self,
        path: Path,
        *,
        languages: Sequence[str] = (),
        preferred_language: str | None = None,
        vocabulary: Sequence[str] = (),
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Transcript:
        """Transcribe the audio or video file at `path`.

        One item in `languages` sets the language, several restrict detection, and detection is
        biased toward `preferred_language`. `on_progress(done, total)` counts seconds, and is first
        called once the file is decoded. Raise `Refused` for an invalid file, `ServiceError` if the
        service fails.
        """

    def get_status_notice(self) -> Notice | None:
        """Return a progress notice while the model is downloading."""


class Tts(Protocol):
    async def synthesize(self, text: str, voice: str) -> AudioClip:
        """Synthesize plain `text`. Cancellation stops the synthesis. Raise `ServiceError`."""

    async def list_voices(self) -> list[Voice]: ...

    async def validate_voice(self, voice: str) -> Voice:
        """Return the `Voice` named `voice`. Raise `SettingsError` if it is unavailable."""

    async def preload_voice(self, voice: str) -> None:
        """Download and load `voice` before the first reply."""

    def get_status_notice(self) -> Notice | None:
        """Return a progress notice while a voice is downloading."""


def get_primary_subtag(language: str) -> str:
    """Return the primary subtag of `language`, such as "pt" for "pt-BR"."""
    return language.replace("_", "-").partition("-")[0].lower()
