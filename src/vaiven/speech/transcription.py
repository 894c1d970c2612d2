"""The shared transcription pipeline: decode, detect speech, then transcribe each segment."""

import asyncio
import math
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from vaiven.core.parts import Notice, sanitize_text
from vaiven.speech.base import Transcript
from vaiven.speech.hints import SegmentTranscript, TranscriptionHints, is_similar_text
from vaiven.speech.vad import SpeechSegment, detect_speech
from vaiven.workers import WorkerPool

CODEC_TIMEOUT_SECONDS = 900


class Transcriber(ABC):
    """Queues each segment separately, so a long recording does not block a short one."""

    max_segment_seconds: float

    def __init__(self, codec_pool: WorkerPool) -> None:
        self._codec_pool = codec_pool

    @abstractmethod
    async def _transcribe_segment(
        self, segment: SpeechSegment, hints: TranscriptionHints
    ) -> SegmentTranscript: ...

    def get_status_notice(self) -> Notice | None:
        return None

    async def transcribe(
        self,
        path: Path,
        *,
        languages: Sequence[str] = (),
        preferred_language: str | None = None,
        vocabulary: Sequence[str] = (),
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Transcript:
        def report_progress(done: float, total: float) -> None:
            if on_progress:
                on_progress(math.ceil(done), math.ceil(total))

        hints = TranscriptionHints(
            tuple(tag for tag in languages if tag != "auto"), preferred_language, tuple(vocabulary)
        )
        temp_directory = Path(tempfile.mkdtemp(prefix="vaiven-speech-"))
        try:
            duration, speech_segments = await self._codec_pool.run(
                *(detect_speech, path, temp_directory / "samples", self.max_segment_seconds),
                timeout_seconds=CODEC_TIMEOUT_SECONDS,
                services={"opened": lambda total: report_progress(0, total)},
            )
            segments: list[tuple[float, str]] = []
            language_lengths = Counter[str]()
            for segment in speech_segments:
                result = await self._transcribe_without_echo(segment, hints)
                for offset, raw_text in result.segments:
                    if text := sanitize_text(raw_text).strip():
                        segments.append((round(segment.start + offset, 2), text))
                if result.language and result.text:
                    language_lengths[result.language] += len(result.text)
                    hints = replace(hints, preferred_language=result.language)
                if segment is not speech_segments[-1]:
                    report_progress(segment.end, duration)
        finally:
            await asyncio.to_thread(shutil.rmtree, temp_directory, ignore_errors=True)
        report_progress(duration, duration)
        language = max(language_lengths, key=language_lengths.__getitem__, default=None)
        return Transcript(
            " ".join(text for _, text in segments), language, tuple(segments), duration
        )

    async def _transcribe_without_echo(
        self, segment: SpeechSegment, hints: TranscriptionHints
    ) -> SegmentTranscript:
        result = await self._transcribe_segment(segment, hints)
        if not hints.vocabulary or (result.text and not hints.is_prompt_echo(result.text)):
            return result
        # The user may have said only a vocabulary term. If so, a run without the hint is similar.
        unhinted = await self._transcribe_segment(segment, replace(hints, vocabulary=()))
        return result if is_similar_text(result.text, unhinted.text) else unhinted
