"""Speech to text, and text to speech."""

from msgspec import Struct
from starlette.responses import FileResponse, Response

from vaiven.core.errors import Refused
from vaiven.core.formats import FORMATS
from vaiven.core.parts import Audio
from vaiven.surfaces.compat import audio
from vaiven.surfaces.gptbots import serialization
from vaiven.surfaces.gptbots.history import resolve_answer_id
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, require_api_key

routes = Routes(serialization.build_error_response)

_AUDIO_ERROR_CODES = {
    "file_too_large": "audio_too_large",
    "unsupported_file": "audio_format",
    "damaged_file": "audio_format",
    "no_audio": "audio_format",
}


class _SpeechRequest(Struct):
    id: str


@routes.add("POST", "/v1/audio-to-text", require_api_key)
async def transcribe_audio(context: RequestContext) -> dict[str, str]:
    try:
        async with context.parse_form(audio.get_max_recording_bytes(context.get_agent())) as form:
            return {"text": (await audio.transcribe_upload(context, form)).text}
    except Refused as error:
        code = _AUDIO_ERROR_CODES.get(error.code, error.code)
        raise Refused(code, error.message, error.retry_after) from None


@routes.add("POST", "/v1/text-to-audio", require_api_key)
async def synthesize_reply(context: RequestContext) -> Response:
    agent, mp3 = context.get_agent(), FORMATS["mp3"]
    settings = audio.get_tts_settings(agent)
    conversation, reply = await resolve_answer_id(
        context, (await context.parse_body(_SpeechRequest)).id
    )
    for part in reply.files:
        if isinstance(part, Audio) and part.purpose == "speech":
            path = await conversation.get_file_path(part.id)
            return FileResponse(path, media_type=part.media_type)
    clips = await audio.synthesize_text(agent, reply.text, settings)
    return Response(await agent.speech.encode_clips(clips, mp3), media_type=mp3.media_type)
