"""`/v1/audio/transcriptions` and `/v1/audio/speech`. The key, not `model`, picks the agent."""

import io
import wave
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert
from starlette.responses import PlainTextResponse, Response

from vaiven.core.formats import FORMATS
from vaiven.core.settings.base import suggest_correction
from vaiven.core.settings.input_output import TtsSettings
from vaiven.speech import AudioClip, Transcript
from vaiven.surfaces.compat import audio
from vaiven.surfaces.http.request_context import RequestContext, build_invalid_request
from vaiven.surfaces.http.routing import Routes, require_api_key
from vaiven.surfaces.openai.errors import build_error_response
from vaiven.surfaces.openai.request import build_unsupported_error

routes = Routes(build_error_response)

_PCM_SAMPLE_RATE = 24000
_CONTAINERS = {"opus": "ogg", "pcm": "wav"}
# Clients hard-code these, so each is an alias of the agent's voice.
_STOCK_VOICES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"


class _TranscriptionRequest(Struct):
    language: Annotated[str, Meta(pattern=r"^([A-Za-z]{2,3}(-[A-Za-z0-9]+)*)?$")] = ""
    prompt: Annotated[str, Meta(max_length=4096)] = ""
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    stream: bool = False


class _SpeechRequest(Struct):
    input: Annotated[str, Meta(min_length=1, max_length=4096)]
    voice: str | None = None
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    speed: float = 1
    stream_format: Literal["audio", "sse"] = "audio"


@routes.add("POST", "/v1/audio/transcriptions", require_api_key)
async def create_transcription(context: RequestContext) -> Response | dict[str, Any]:
    async with context.parse_form(audio.get_max_recording_bytes(context.get_agent())) as form:
        try:
            request = convert(dict(form), _TranscriptionRequest, strict=False)
        except ValidationError as error:
            raise build_invalid_request(f"The form is not what this call takes: {error}") from None
        if request.stream:
            raise build_unsupported_error("stream", "a transcript comes whole")
        if "word" in form.getlist("timestamp_granularities[]"):
            raise build_unsupported_error("timestamp_granularities", "times are given by segment")
        hints = [request.prompt] if request.prompt else []
        transcript = await audio.transcribe_upload(context, form, request.language, hints)
    match request.response_format:
        case "json":
            return {"text": transcript.text}
        case "text":
            return PlainTextResponse(transcript.text + "\n")
        case "srt":
            return PlainTextResponse(_format_subtitles(transcript, ","))
        case "vtt":
            return PlainTextResponse("WEBVTT\n\n" + _format_subtitles(transcript, "."))
    metadata = {
        "task": "transcribe",
        "language": transcript.language or "",
        "duration": transcript.seconds,
    }
    return metadata | {"text": transcript.text, "segments": _serialize_segments(transcript)}


@routes.add("POST", "/v1/audio/speech", require_api_key)
async def create_speech(context: RequestContext) -> Response:
    agent = context.get_agent()
    settings, request = audio.get_tts_settings(agent), await context.parse_body(_SpeechRequest)
    if request.speed != 1:
        raise build_unsupported_error("speed", "a voice speaks at its own pace")
    if request.stream_format == "sse":
        raise build_unsupported_error("stream_format", "speech comes as one file")
    clips = await audio.synthesize_text(
        agent, request.input, _select_voice(settings, request.voice)
    )
    file_format = FORMATS[_CONTAINERS.get(request.response_format, request.response_format)]
    if request.response_format != "pcm":
        return Response(
            await agent.speech.encode_clips(clips, file_format), media_type=file_format.media_type
        )
    # Raw PCM has no sample rate header. The encoder takes its rate from the first clip.
    encoded = await agent.speech.encode_clips(
        [AudioClip(bytes(2), _PCM_SAMPLE_RATE), *clips], file_format
    )
    with wave.open(io.BytesIO(encoded)) as samples:
        return Response(samples.readframes(samples.getnframes()), media_type="audio/pcm")


def _select_voice(settings: TtsSettings, voice: str | None) -> TtsSettings:
    configured_voices = [settings.voice, *settings.voices.values()]
    if voice in configured_voices:
        return TtsSettings(service=settings.service, voice=voice)
    if voice is None or voice in _STOCK_VOICES.split():
        return settings
    raise build_invalid_request(
        f'This agent has no voice "{voice[:100]}"; '
        f"{suggest_correction(voice[:100], configured_voices)}"
    )


def _serialize_segments(transcript: Transcript) -> list[dict[str, Any]]:
    ends = [start for start, _ in transcript.segments[1:]] + [transcript.seconds]
    return [
        {"id": index, "start": start, "end": ends[index], "text": text}
        for index, (start, text) in enumerate(transcript.segments)
    ]


def _format_subtitles(transcript: Transcript, decimal_separator: str) -> str:
    def format_timestamp(seconds: float) -> str:
        whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
        clock = f"{whole_seconds // 3600:02}:{whole_seconds // 60 % 60:02}:{whole_seconds % 60:02}"
        return f"{clock}{decimal_separator}{milliseconds:03}"

    return "".join(
        f"{cue['id'] + 1}\n{format_timestamp(cue['start'])} --> {format_timestamp(cue['end'])}\n"
        f"{cue['text']}\n\n"
        for cue in _serialize_segments(transcript)
    )
