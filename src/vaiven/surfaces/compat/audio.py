"""Transcription and speech outside a conversation, with an agent's own services."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing

from starlette.datastructures import FormData, UploadFile

from vaiven.agents.agent import Agent
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.parts import Notice
from vaiven.core.settings.input_output import TtsSettings
from vaiven.speech import AudioClip, Transcript
from vaiven.speech.streaming_tts import stream_speech
from vaiven.surfaces.http.request_context import RequestContext, build_invalid_request


def get_max_recording_bytes(agent: Agent) -> int:
    """Return the byte limit of a recording. Call this before reading the body."""
    if agent.settings.input.voice == "off":
        cause = 'Transcription is off: this agent has input.voice = "off".'
        raise Refused("voice_off", cause)
    return agent.limits.get_max_bytes("audio")


async def transcribe_upload(
    context: RequestContext,
    form: FormData,
    language: str | None = None,
    vocabulary: Sequence[str] = (),
) -> Transcript:
    """Transcribe the form field `file` without storing it."""
    if not isinstance(file := form.get("file"), UploadFile):
        raise build_invalid_request("Send the recording in the multipart field `file`.")
    return await context.engine.transcribe_recording(
        context.get_agent(), file.file, file.filename or "", language, vocabulary
    )


def get_tts_settings(agent: Agent) -> TtsSettings:
    if (settings := agent.settings.output.tts) is None:
        raise Refused("speech_off", "Speech is off: this agent has no output.tts.")
    return settings


async def synthesize_text(agent: Agent, text: str, settings: TtsSettings) -> list[AudioClip]:
    async def yield_text() -> AsyncIterator[str]:
        yield text

    clips = []
    tts = agent.speech.get_tts(settings.service)
    async with aclosing(stream_speech(yield_text(), tts, settings, None)) as speech_stream:
        async for item in speech_stream:
            if isinstance(item, Notice) and item.code == "no_voice":
                raise Refused(item.code, "This agent has no voice for the language of the text.")
            if isinstance(item, Notice):
                raise ServiceError(item.code, "The text could not be spoken.")
            clips.append(item)
    if not clips:
        raise Refused("nothing_to_speak", "The text has no words to speak.")
    return clips
