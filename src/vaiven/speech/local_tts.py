"""Speech synthesis with local Piper voices."""

import asyncio
from pathlib import Path

from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.parts import Notice
from vaiven.speech import synthesis, voice_files, voice_selection
from vaiven.speech.base import AudioClip, Voice
from vaiven.speech.model_pool import ModelDownload, ModelWorkerPool

# Synthesis is latency-sensitive: at the lowest priority a local chat model would starve it.
_NICENESS = 5
_FAILURE_NOTICE = Notice("speech_failed", "The reply could not be spoken.")


class LocalTts:
    def __init__(self, voice_directory: str | None) -> None:
        self._voice_directory = Path(voice_directory).expanduser() if voice_directory else None
        self._pool = ModelWorkerPool(_NICENESS, _FAILURE_NOTICE)
        self._downloads: dict[str, ModelDownload[tuple[Path, Path]]] = {}
        self._validated_voices = (
            {} if voice_directory else {voice_files.DEFAULT_VOICE.name: voice_files.DEFAULT_VOICE}
        )

    async def synthesize(self, text: str, voice: str) -> AudioClip:
        try:
            await self.validate_voice(voice)
        except SettingsError as error:
            raise ServiceError(_FAILURE_NOTICE.code, _FAILURE_NOTICE.message, str(error)) from error
        if voice not in self._downloads:
            self._downloads[voice] = ModelDownload(
                "voice", voice_files.fetch_voice, self._voice_directory, voice
            )
        model_args = await self._downloads[voice].wait_for_result(), self._pool.thread_count
        return await self._pool.run(
            synthesis.synthesize_text, *model_args, text, timeout_seconds=120 + len(text)
        )

    async def list_voices(self) -> list[Voice]:
        return await asyncio.to_thread(voice_files.list_voices, self._voice_directory)

    async def validate_voice(self, voice: str) -> Voice:
        if voice not in self._validated_voices:
            try:
                validated = await asyncio.to_thread(
                    voice_files.validate_voice, self._voice_directory, voice
                )
            except ServiceError as error:
                raise SettingsError(f'the voice "{voice}" could not be found: {error}') from error
            self._validated_voices[voice] = validated
        return self._validated_voices[voice]

    async def preload_voice(self, voice: str) -> None:
        await asyncio.gather(self.synthesize("1, 2.", voice), voice_selection.preload_detector())

    def get_status_notice(self) -> Notice | None:
        return next(
            filter(None, (download.get_status_notice() for download in self._downloads.values())),
            None,
        )

    async def close(self) -> None:
        for download in list(self._downloads.values()):
            await download.close()
        await self._pool.close()
