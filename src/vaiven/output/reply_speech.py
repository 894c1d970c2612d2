"""Synthesizes one reply while it streams, then stores the full audio with the reply."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from vaiven import metrics
from vaiven.attachments.storage import FileStorage
from vaiven.core.errors import Refused, StaleAttemptError
from vaiven.core.events import AudioDelta
from vaiven.core.formats import FORMATS
from vaiven.core.parts import Audio, Notice, Part
from vaiven.core.settings.input_output import TtsSettings
from vaiven.core.turns import SpeechFinished
from vaiven.models.base import Media
from vaiven.output.text_processors import TextProcessor
from vaiven.speech import AudioClip, SpeechServices
from vaiven.speech.streaming_tts import stream_speech
from vaiven.store import conversations
from vaiven.store.bus import AudioPublished
from vaiven.store.reply_lifecycle import (
    SPEECH_FAILED,
    ReplyResult,
    commit_turn_event,
)
from vaiven.store.store import Store
from vaiven.tasks import log_failure


@dataclass
class ReplySpeech(TextProcessor):
    """The last processor, so that it receives exactly the text that is published."""

    store: Store
    file_storage: FileStorage
    speech: SpeechServices
    settings: TtsSettings
    language: str | None
    conversation_id: str
    turn: int
    reply_id: str
    _text_queue: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)
    _first_text_at: float = 0
    _clips: list[AudioClip] = field(default_factory=list)
    _notices: list[Notice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._synthesis_task = asyncio.create_task(self._stream_audio())

    def feed(self, text: str) -> str:
        self._first_text_at = self._first_text_at or time.monotonic()
        self._text_queue.put_nowait(text)
        return text

    def flush(self) -> str:
        self._text_queue.put_nowait(None)
        return ""

    def cancel(self) -> None:
        self._synthesis_task.cancel()

    async def store_audio(self, attempt: int) -> None:
        """Wait for synthesis and attach the audio to the reply, which must already be stored."""
        await self._synthesis_task
        parts = await self._store_clips() if self._clips else ()
        event = SpeechFinished(self.turn, attempt)
        result = ReplyResult(speech=parts, speech_notices=tuple(self._notices))
        # The conversation may have been deleted, or another server may have taken over.
        with suppress(Refused, StaleAttemptError):
            await commit_turn_event(self.store, self.conversation_id, event, result)

    async def _store_clips(self) -> tuple[Part, ...]:
        try:
            audio = await self.speech.encode_clips(self._clips, FORMATS["mp3"])
            media = Media(audio, FORMATS["mp3"], "speech.mp3")
            part = await self.file_storage.store_media(self.conversation_id, media)
        # Subscribers wait for the end-of-speech event, even after an error.
        except Exception as error:
            log_failure("Speech could not be stored", error)
            self._notices.append(SPEECH_FAILED)
            return ()
        return (replace(part, purpose="speech"),) if isinstance(part, Audio) else ()

    async def _stream_audio(self) -> None:
        try:
            tts = self.speech.get_tts(self.settings.service)
            async with aclosing(
                stream_speech(self._iter_text(), tts, self.settings, self.language)
            ) as stream:
                async for item in stream:
                    if isinstance(item, Notice):
                        self._notices.append(item)
                        continue
                    if not self._clips:
                        metrics.FIRST_AUDIO_LATENCY.observe(time.monotonic() - self._first_text_at)
                    delta = AudioDelta(
                        self.turn, self.reply_id, len(self._clips), item.encode_wav()
                    )
                    self.store.bus.publish(self.conversation_id, AudioPublished(delta))
                    self._clips.append(item)
                    if await self._is_deleted():
                        self._clips.clear()
                        return
        except Exception as error:  # A synthesis error must not fail the text reply.
            log_failure("Speech failed", error)
            self._notices.append(SPEECH_FAILED)

    async def _is_deleted(self) -> bool:
        """Check for deletion: synthesis outlives its turn, so nothing else would cancel it."""
        with suppress(Refused):
            return not await self.store.database.read(
                conversations.find_conversation, self.conversation_id
            )
        return False

    async def _iter_text(self) -> AsyncIterator[str]:
        while (text := await self._text_queue.get()) is not None:
            yield text
