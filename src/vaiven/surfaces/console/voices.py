"""Routes that list a speech service's voices and preview one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from vaiven.core.errors import Refused, ServiceError, SettingsError
from vaiven.speech import Voice
from vaiven.surfaces.console.access import API_PREFIX, require_operator
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes

routes = Routes()


class _VoicesQuery(Struct):
    service: str


class _PreviewRequest(Struct):
    service: str
    voice: Annotated[str, Meta(min_length=1, max_length=200)]
    text: Annotated[str, Meta(min_length=1, max_length=300)]


@routes.add("GET", f"{API_PREFIX}/voices", require_operator)
async def list_voices(context: RequestContext) -> dict[str, list[Voice]]:
    with _expose_error_details():
        tts = context.engine.registry.speech.get_tts(context.parse_query(_VoicesQuery).service)
        return {"voices": await tts.list_voices()}


@routes.add("POST", f"{API_PREFIX}/voices/preview", require_operator)
async def preview_voice(context: RequestContext) -> Response:
    sample = await context.parse_body(_PreviewRequest)
    with _expose_error_details():
        tts = context.engine.registry.speech.get_tts(sample.service)
        await tts.validate_voice(sample.voice)
        clip = await tts.synthesize(sample.text, sample.voice)
    return Response(
        clip.encode_wav(), media_type="audio/wav", headers={"cache-control": "no-store"}
    )


@contextmanager
def _expose_error_details() -> Iterator[None]:
    """Put error details in the response: unlike a visitor, the operator can act on them."""
    try:
        yield
    except SettingsError as error:
        raise Refused("invalid_settings", str(error)) from None
    except ServiceError as error:
        raise ServiceError(error.code, str(error)) from None
