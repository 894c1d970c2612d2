"""Transcription with a local Whisper model."""

from vaiven.core.parts import Notice
from vaiven.speech import whisper, whisper_files
from vaiven.speech.hints import SegmentTranscript, TranscriptionHints
from vaiven.speech.model_pool import ModelDownload, ModelWorkerPool
from vaiven.speech.transcription import Transcriber
from vaiven.speech.vad import SpeechSegment
from vaiven.workers import WorkerPool

# At the lowest priority on a busy machine, a large model can be very slow without having hung.
_TIMEOUT_SECONDS = 1800


class LocalAsr(Transcriber):
    max_segment_seconds = whisper.MAX_SEGMENT_SECONDS

    def __init__(self, model_name: str | None, codec_pool: WorkerPool) -> None:
        super().__init__(codec_pool)
        model_name = model_name or whisper_files.DEFAULT_MODEL
        self._download = ModelDownload(
            "speech recognition model", whisper_files.prepare_model, model_name
        )
        self._pool = ModelWorkerPool(
            19, Notice("asr_failed", "The recording could not be transcribed.")
        )

    async def _transcribe_segment(
        self, segment: SpeechSegment, hints: TranscriptionHints
    ) -> SegmentTranscript:
        model_args = await self._download.wait_for_result(), self._pool.thread_count
        return await self._pool.run(
            whisper.transcribe_segment,
            *model_args,
            segment,
            hints,
            timeout_seconds=_TIMEOUT_SECONDS,
        )

    def get_status_notice(self) -> Notice | None:
        return self._download.get_status_notice()

    async def close(self) -> None:
        await self._download.close()
        await self._pool.close()
