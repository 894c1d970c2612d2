"""Streaming TTS: synthesizes a reply while it is being generated."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.parts import Notice
from vaiven.core.settings.input_output import TtsSettings
from vaiven.speech.base import AudioClip, Tts
from vaiven.speech.splitter import ChunkSplitter
from vaiven.speech.voice_selection import DETECTION_BYTES, VoiceSelector

logger = logging.getLogger(__name__)

_MAX_CONCURRENT_CHUNKS = 2
"""A second chunk hides the service's latency; more would delay other replies."""
_SLICE_LENGTH = 500

_NO_VOICE = Notice("no_voice", "This reply is not spoken: there is no voice for its language.")
_FAILED = Notice("speech_failed", "The reply could not be spoken.")

_ClipQueue = asyncio.Queue[asyncio.Task[AudioClip] | None]


class _NoVoiceError(Exception):
    pass


async def stream_speech(
    deltas: AsyncIterator[str], tts: Tts, settings: TtsSettings, language: str | None
) -> AsyncGenerator[AudioClip | Notice]:
    """Yield clips for the Markdown `deltas`, in order. A `Notice` is always the last item.

    Closing the generator cancels synthesis. If `language` is None, it is detected from the text.
    """
    queue: _ClipQueue = asyncio.Queue()
    semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CHUNKS)
    pending_tasks: set[asyncio.Task[AudioClip]] = set()

    async def schedule_chunks() -> None:
        try:
            voice = await tts.validate_voice(settings.voice)
            selector = VoiceSelector(settings.voice, voice.language, settings.voices)
            async with aclosing(_assign_voices(deltas, selector, language)) as chunks:
                async for chunk in chunks:
                    await semaphore.acquire()
                    task = asyncio.create_task(tts.synthesize(*chunk))
                    pending_tasks.add(task)
                    queue.put_nowait(task)
        finally:
            queue.put_nowait(None)

    producer = asyncio.create_task(schedule_chunks())
    notice = None
    try:
        while task := await queue.get():
            clip = await task
            pending_tasks.remove(task)
            semaphore.release()
            if clip.pcm:
                yield clip
        await producer
    except _NoVoiceError:
        notice = _NO_VOICE
    except Exception as error:  # A synthesis error must not fail the text reply.
        is_expected = isinstance(error, ServiceError | SettingsError)
        logger.warning("Speech failed: %s", error if is_expected else type(error).__name__)
        notice = _FAILED
    finally:
        for pending_task in (producer, *pending_tasks):
            pending_task.cancel()
        await asyncio.gather(producer, *pending_tasks, return_exceptions=True)
    if notice:
        yield notice


async def _assign_voices(
    deltas: AsyncIterator[str], selector: VoiceSelector, language: str | None
) -> AsyncGenerator[tuple[str, str]]:
    """Yield each chunk with its voice, buffering chunks while the language is uncertain."""
    is_final = language not in (None, "auto")
    voice = selector.get_voice(language) if language and is_final else None
    sample = ""
    buffer: list[str] = []
    async with aclosing(_split_chunks(deltas)) as chunks:
        async for chunk in chunks:
            buffer.append(chunk)
            if not is_final:
                sample += f"{chunk} "
                selection = await selector.select_voice(sample)
                voice, is_final = selection.voice, len(sample.encode()) >= DETECTION_BYTES
                if not (is_final or selection.is_confident):
                    continue
            while buffer:
                yield buffer.pop(0), _require_voice(voice)
    for chunk in buffer:
        yield chunk, _require_voice(voice)


def _require_voice(voice: str | None) -> str:
    if voice is None:
        raise _NoVoiceError
    return voice


async def _split_chunks(deltas: AsyncIterator[str]) -> AsyncGenerator[str]:
    splitter = ChunkSplitter()
    async for delta in deltas:
        for start in range(0, len(delta), _SLICE_LENGTH):
            if start:  # One delta may be a whole reply, so yield to the event loop.
                await asyncio.sleep(0)
            for chunk in splitter.feed(delta[start : start + _SLICE_LENGTH]):
                yield chunk
    for chunk in splitter.finish():
        yield chunk
