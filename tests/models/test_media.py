"""Media input to a model, and generated audio and images."""

import io
import json
import wave
from base64 import b64encode

import pytest

from tests.support.vendor_servers import chat_completions
from tests.support.vendor_servers.connect import (
    build_prompt,
    collect_chunks,
    connect_model,
    filter_by_type,
    join_text,
)
from tests.support.vendor_servers.server import Reply
from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.formats import FORMATS
from vaiven.models.base import Media

ACCEPT_ALL_SETTINGS = {"accepts": ("image", "audio", "video", "document")}
SAMPLES = bytes(range(200))


def build_media(format_name, size=0):
    return Media(
        f"some {format_name} bytes".encode().ljust(size),
        FORMATS[format_name],
        f"file.{format_name}",
    )


@pytest.mark.parametrize(
    ("provider", "protocol", "settings", "types"),
    [
        ("openai-compatible", None, ACCEPT_ALL_SETTINGS, {"image", "audio", "video", "document"}),
        ("openai", None, {}, {"image", "document"}),
        ("openai", chat_completions, {"accepts": ("audio",)}, {"audio"}),
        ("anthropic", None, {}, {"image", "document"}),
        ("google", None, {}, {"image", "audio", "video", "document"}),
    ],
)
async def test_every_format_that_a_model_claims_is_taken(provider, protocol, settings, types):
    async with connect_model(provider, protocol, **settings) as (server, model):
        formats = (await model.get_capabilities()).formats
        assert {FORMATS[format_name].type for format_name in formats} == types
        for file in map(build_media, formats):
            assert (
                join_text(await collect_chunks(model, build_prompt(file, "What is it?")))
                == "Hello there."
            )
            assert b64encode(file.data).decode() in json.dumps(server.requests[-1])


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google"])
async def test_the_stated_limits_fit_the_vendor_and_twice_as_much_does_not(provider):
    async with connect_model(provider) as (_, model):
        limits = await model.get_capabilities()
        image = build_media("png", limits.max_image_bytes)
        document = build_media("pdf", limits.max_request_bytes - limits.max_image_bytes)
        assert (
            join_text(await collect_chunks(model, build_prompt(image, document))) == "Hello there."
        )
        with pytest.raises(ServiceError) as raised:
            await collect_chunks(model, build_prompt(image, document, image, document))
    assert raised.value.code == "media_rejected"


async def test_video_goes_in_each_servers_form():
    llama_cpp = {"/props": {"default_generation_settings": {"n_ctx": 4096}}}
    for endpoint_responses, part_type in (({}, "video_url"), (llama_cpp, "input_video")):
        async with connect_model("openai-compatible", **ACCEPT_ALL_SETTINGS) as (server, model):
            server.pages = endpoint_responses
            await collect_chunks(model, build_prompt(build_media("mp4")))
        assert server.requests[0]["messages"][1]["content"][0]["type"] == part_type


@pytest.mark.parametrize(
    ("provider", "request_marker"),
    [("openai-compatible", '"image"]'), ("openai", "image_generation"), ("google", '"IMAGE"')],
)
async def test_an_image_comes_back_as_a_file(provider, request_marker):
    image = b"\x89PNG" * 500_000
    async with connect_model(provider, produces=("image",)) as (server, model):
        server.replies = [Reply(image=image)]
        chunks = await collect_chunks(model)
    assert request_marker in json.dumps(server.requests[0])
    assert filter_by_type(Media, chunks) == [Media(image, FORMATS["png"], "image.png")]
    assert join_text(chunks) == "Hello there."


@pytest.mark.parametrize(
    ("provider", "protocol", "transcript"),
    [
        ("openai-compatible", None, "Good day"),
        ("openai", chat_completions, "Good day"),
        ("google", None, None),
    ],
)
async def test_speech_comes_back_as_one_wav_file(provider, protocol, transcript):
    async with connect_model(provider, protocol, produces=("audio",), voice="sage") as (
        server,
        model,
    ):
        server.replies = [Reply((), samples=SAMPLES)]
        chunks = await collect_chunks(model)
    (speech,) = filter_by_type(Media, chunks)
    assert "sage" in json.dumps(server.requests[0])
    assert (speech.format.name, speech.transcript, join_text(chunks)) == ("wav", transcript, "")
    with wave.open(io.BytesIO(speech.data)) as file:
        assert (file.getframerate(), file.readframes(1000)) == (24_000, SAMPLES)


@pytest.mark.parametrize(
    ("provider", "settings"),
    [
        ("anthropic", {"accepts": ("audio",)}),
        ("anthropic", {"produces": ("image",)}),
        ("openai", {"accepts": ("video",)}),
    ],
)
async def test_an_unsupported_modality_is_refused_at_load(provider, settings):
    with pytest.raises(SettingsError, match=f"models.main.{next(iter(settings))}"):
        async with connect_model(provider, **settings):
            pass
