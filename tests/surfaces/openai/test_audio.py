"""Transcription and speech through the Python SDK, and everything through the Node one."""

import base64

import openai
import pytest

from tests.node.run import run_node
from tests.support.files import create_image, create_pdf, read_speech_wav
from tests.support.internals import get_store
from tests.support.vendor_servers.server import Reply
from vaiven.speech import codec


def request_transcription(client, data, **options):
    return client.audio.transcriptions.create(model="support", file=("a.wav", data), **options)


def request_speech(client, text="Hello there.", voice="alloy", **options):
    return client.audio.speech.create(model="support", input=text, voice=voice, **options)


async def test_a_recording_is_transcribed_in_each_format(create_openai_client):
    client, audio = await create_openai_client(), read_speech_wav()
    assert (await request_transcription(client, audio)).text == "My chain slips."
    assert await request_transcription(client, audio, response_format="text") == "My chain slips.\n"
    verbose = await request_transcription(client, audio, response_format="verbose_json")
    assert [(s.text, s.end) for s in verbose.segments] == [("My chain slips.", verbose.duration)]
    cue_number, timestamps, cue_text = (
        await request_transcription(client, audio, response_format="srt")
    ).split("\n")[:3]
    assert (cue_number, cue_text, len(timestamps), timestamps[8]) == (
        "1",
        "My chain slips.",
        29,
        ",",
    )
    assert (await request_transcription(client, audio, response_format="vtt")).startswith(
        "WEBVTT\n\n1\n"
    )
    with pytest.raises(openai.BadRequestError, match="not a recording"):
        await request_transcription(client, b"words")
    assert list(get_store(client.site.engine).scratch_directory.iterdir()) == []


async def test_text_is_spoken_in_each_format(create_openai_client):
    client = await create_openai_client()
    for name in ("mp3", "opus", "aac", "flac", "wav"):
        assert (
            codec.decode_clip((await request_speech(client, response_format=name)).content).seconds
            >= 0.19
        )
    samples = (await request_speech(client, voice="ana", response_format="pcm")).content
    assert len(samples) / 2 / 24000 == pytest.approx(0.2, abs=0.01)
    with pytest.raises(openai.BadRequestError, match='did you mean "ana"'):
        await request_speech(client, voice="anna")
    with pytest.raises(openai.BadRequestError, match="no words"):
        await request_speech(client, "🙂")


async def test_disabled_transcription_and_speech_return_errors(create_openai_client):
    client = await create_openai_client('input.voice = "off"')
    with pytest.raises(openai.BadRequestError, match="Transcription is off"):
        await request_transcription(client, b"RIFF")
    with pytest.raises(openai.BadRequestError, match="Speech is off"):
        await request_speech(client)


@pytest.mark.real_model
async def test_local_synthesis_and_transcription_round_trip(create_openai_client):
    client = await create_openai_client("output.tts = {}")
    audio = (await request_speech(client, "The bicycle is ready today.")).content
    assert (
        "bicycle is ready"
        in (await request_transcription(client, audio, language="en")).text.lower()
    )


async def test_the_node_sdk(create_openai_client, model):
    def echo_prompt(body):
        prompt = body["messages"][-1]["content"]
        return Reply(("You: ", prompt), error="boom" if prompt == "fail" else "")

    client, model.respond = await create_openai_client(), echo_prompt
    files = {
        "png": create_image("SPOKE"),
        "pdf": create_pdf(["Torque 40"]),
        "wav": read_speech_wav(),
    }
    script_input = {name: base64.b64encode(data).decode() for name, data in files.items()}
    results = await run_node(
        "openai.js", script_input | {"baseURL": str(client.base_url), "apiKey": client.api_key}
    )
    assert "SPOKE" in results.pop("image") and "Torque 40" in results.pop("pdf")
    assert results == {
        "models": ["support"],
        "text": "You: Hi",
        "streamed": "You: Hi",
        "heard": "My chain slips.",
        "speech": "RIFF",
        "errors": [
            "AuthenticationError",
            "NotFoundError",
            "BadRequestError",
            "InternalServerError",
            "APIError",
        ],
    }
