"""Creates the configured speech services, and owns their processes and connections."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from vaiven.core.errors import SettingsError
from vaiven.core.formats import Format
from vaiven.core.settings.base import suggest_correction
from vaiven.core.settings.models import ModelSettings
from vaiven.speech import codec
from vaiven.speech.base import Asr, AudioClip, Tts
from vaiven.speech.local_asr import LocalAsr
from vaiven.speech.local_tts import LocalTts
from vaiven.speech.remote import RemoteAsr, RemoteTts
from vaiven.speech.transcription import CODEC_TIMEOUT_SECONDS
from vaiven.workers import WorkerPool


class SpeechServices:
    """Creates ASR and TTS services on first use."""

    def __init__(self, models: Mapping[str, ModelSettings]) -> None:
        self._models = models
        # Several workers, so that decoding a long recording does not block a voice message.
        self._codec_pool = WorkerPool(4, memory_mb=1024, niceness=10, idle_seconds=1800)
        self._asr_services: dict[str, LocalAsr | RemoteAsr] = {}
        self._tts_services: dict[str, LocalTts | RemoteTts] = {}

    def get_asr(self, service: str) -> Asr:
        if service not in self._asr_services:
            settings = self._get_settings(service)
            self._asr_services[service] = (
                LocalAsr(settings.name, self._codec_pool)
                if settings.provider == "local"
                else RemoteAsr(settings, self._codec_pool)
            )
        return self._asr_services[service]

    def get_tts(self, service: str) -> Tts:
        if service not in self._tts_services:
            settings = self._get_settings(service)
            self._tts_services[service] = (
                LocalTts(settings.name)
                if settings.provider == "local"
                else RemoteTts(settings, self._codec_pool)
            )
        return self._tts_services[service]

    async def convert_audio(self, path: Path, file_format: Format) -> bytes:
        """Convert the audio of the file at `path` to mono wav, mp3, ogg (Opus), flac or aac."""
        return await self._codec_pool.run(
            codec.convert_file,
            path,
            _get_encoding(file_format),
            timeout_seconds=CODEC_TIMEOUT_SECONDS,
        )

    async def encode_clips(self, clips: Sequence[AudioClip], file_format: Format) -> bytes:
        """Concatenate `clips` into one file, in any format that `convert_audio` supports."""
        format_name = _get_encoding(file_format)
        return await self._codec_pool.run(
            codec.encode_clips, list(clips), format_name, timeout_seconds=CODEC_TIMEOUT_SECONDS
        )

    async def close(self) -> None:
        services = (*self._asr_services.values(), *self._tts_services.values())
        await asyncio.gather(self._codec_pool.close(), *(service.close() for service in services))

    def _get_settings(self, service: str) -> ModelSettings:
        # "local" always means the built-in service, even if a chat model has that name.
        if service == "local":
            return ModelSettings(provider="local")
        if service not in self._models:
            hint = suggest_correction(service, ["local", *self._models])
            raise SettingsError(f'there is no speech service "{service}"; {hint}')
        settings = self._models[service]
        if settings.provider not in ("local", "openai", "openai-compatible"):
            raise SettingsError(
                f'"{service}" cannot be a speech service: '
                'write provider = "local", "openai" or "openai-compatible"'
            )
        return settings


def _get_encoding(file_format: Format) -> str:
    if file_format.name not in codec.ENCODINGS:
        raise ValueError(
            f"Audio can be encoded as {', '.join(codec.ENCODINGS)}, not {file_format.name}."
        )
    return file_format.name
