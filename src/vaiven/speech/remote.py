"""Transcription and synthesis through an OpenAI-compatible audio API."""

import asyncio
import io
from functools import partial
from typing import Any

from vaiven.core.errors import Refused, ServiceError, SettingsError
from vaiven.core.parts import Notice
from vaiven.core.settings.base import suggest_correction
from vaiven.core.settings.models import ModelSettings
from vaiven.speech import codec, voice_selection
from vaiven.speech.base import AudioClip, Voice, get_primary_subtag
from vaiven.speech.endpoint import AudioApiClient, BadRequestError, parse_json_object
from vaiven.speech.hints import SegmentTranscript, TranscriptionHints
from vaiven.speech.transcription import Transcriber
from vaiven.speech.vad import SAMPLE_RATE, SpeechSegment
from vaiven.tasks import await_shielded
from vaiven.workers import WorkerPool

_OPENAI_VOICES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"


class RemoteAsr(Transcriber):
    max_segment_seconds = 120.0
    """As WAV, which every server accepts, this is 4 MB, within OpenAI's 25 MB limit."""

    def __init__(self, settings: ModelSettings, codec_pool: WorkerPool) -> None:
        super().__init__(codec_pool)
        self._settings = settings
        failure_notice = Notice(
            "asr_failed", "The transcription service could not read the recording."
        )
        self._client = AudioApiClient(settings, failure_notice)
        # Older models accept `language`, newer ones only `languages`; a rejection shows which.
        self._language_fields = ["language", "languages[]"]

    async def close(self) -> None:
        await self._client.close()

    async def _transcribe_segment(
        self, segment: SpeechSegment, hints: TranscriptionHints
    ) -> SegmentTranscript:
        wav = AudioClip(await asyncio.to_thread(segment.read_pcm), SAMPLE_RATE).encode_wav()
        language_codes = list(dict.fromkeys(map(get_primary_subtag, hints.languages)))
        response = parse_json_object(
            await self._post_transcription(wav, hints.prompt, language_codes)
        )
        if not isinstance(response.get("text"), str):
            raise self._client.build_error("audio/transcriptions: the response has no text")
        return SegmentTranscript(
            ((0, response["text"]),),
            language_codes[0] if len(language_codes) == 1 else _parse_language(response),
        )

    async def _post_transcription(
        self, wav: bytes, prompt: str, language_codes: list[str]
    ) -> bytes:
        candidates = [
            name
            for name in self._language_fields
            if language_codes and (len(language_codes) == 1 or "[]" in name)
        ]
        field = candidates[0] if candidates else None
        fields = [("model", self._settings.name), ("response_format", "json"), ("prompt", prompt)]
        fields += [(field, code) for code in language_codes] if field else []
        try:
            return await self._client.post(
                "audio/transcriptions", partial(_build_form, wav, fields)
            )
        except BadRequestError as error:
            if field is None or "language" not in error.response_text:
                raise
        self._language_fields = [other for other in self._language_fields if other != field]
        return await self._post_transcription(wav, prompt, language_codes)


def _build_form(wav: bytes, fields: list[tuple[str, str | None]]) -> dict[str, Any]:
    from aiohttp import FormData

    form = FormData([(name, value) for name, value in fields if value], quote_fields=False)
    form.add_field("file", io.BytesIO(wav), filename="speech.wav", content_type="audio/wav")
    return {"data": form}


def _parse_language(response: dict[str, Any]) -> str | None:
    match response:
        case {"languages": [{"code": str(tag)}, *_]} | {"language": str(tag)}:
            # Some servers return a language name, such as "english".
            return get_primary_subtag(tag) if 2 <= len(get_primary_subtag(tag)) <= 3 else None
    return None


class RemoteTts:
    def __init__(self, settings: ModelSettings, codec_pool: WorkerPool) -> None:
        self._settings = settings
        self._codec_pool = codec_pool
        self._client = AudioApiClient(
            settings, Notice("speech_failed", "The speech service failed.")
        )
        self._voices: list[Voice] | None = None
        names = settings.voices
        if names is None and settings.provider == "openai":
            names = tuple(_OPENAI_VOICES.split())
        if names is not None:
            self._voices = [Voice(name, None) for name in names]

    async def synthesize(self, text: str, voice: str) -> AudioClip:
        request = {
            "model": self._settings.name,
            "input": text,
            "voice": {"id": voice} if self._is_custom_voice(voice) else voice,
            # Raw PCM does not specify its sample rate, which differs between servers.
            "response_format": "wav",
        }
        response = await self._client.post("audio/speech", lambda: {"json": request})
        try:
            # Shielded, because cancellation would kill a reusable worker to save a millisecond.
            return await await_shielded(
                self._codec_pool.run(codec.decode_clip, response, timeout_seconds=60)
            )
        except Refused as error:
            raise self._client.build_error("audio/speech: the response is not audio") from error

    async def list_voices(self) -> list[Voice]:
        if self._voices is None:
            try:
                listing = parse_json_object(await self._client.get("audio/voices")).get("voices")
            except ServiceError as error:
                if error.retryable:
                    raise
                listing = None
            entries = listing if isinstance(listing, list) else []
            self._voices = [voice for voice in map(_parse_voice, entries) if voice]
        return self._voices

    async def validate_voice(self, voice: str) -> Voice:
        try:
            voices = {entry.name: entry for entry in await self.list_voices()}
        except ServiceError:
            voices = {}
        if voices and voice not in voices and not self._is_custom_voice(voice):
            hint = suggest_correction(voice, list(voices))
            raise SettingsError(f'{self._settings.name} has no voice "{voice}"; {hint}')
        return voices.get(voice) or Voice(voice, None, "not listed by the service")

    async def preload_voice(self, voice: str) -> None:
        silence = AudioClip(bytes(2), SAMPLE_RATE).encode_wav()
        decode_job = self._codec_pool.run(codec.decode_clip, silence, timeout_seconds=60)
        await asyncio.gather(
            self.validate_voice(voice), decode_job, voice_selection.preload_detector()
        )

    def get_status_notice(self) -> Notice | None:
        return None

    async def close(self) -> None:
        await self._client.close()

    def _is_custom_voice(self, voice: str) -> bool:
        return self._settings.provider == "openai" and voice.startswith("voice_")


def _parse_voice(entry: Any) -> Voice | None:
    match entry:
        case str(name):
            return Voice(name, None)
        case {"id": str(name)} | {"name": str(name)}:
            tag = entry.get("language")
            is_tag = isinstance(tag, str) and 2 <= len(get_primary_subtag(tag)) <= 3
            return Voice(name, tag.replace("_", "-") if is_tag else None)
    return None
