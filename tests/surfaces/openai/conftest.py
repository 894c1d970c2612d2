from contextlib import AsyncExitStack

import pytest
from openai import AsyncOpenAI

from tests.support.speech_service import run_speech_service

SPEECH_SETTINGS = 'input.asr = "ears"\noutput.tts = { service = "ears", voice = "ana" }\n'


@pytest.fixture
async def speech_service():
    async with run_speech_service("My chain slips.") as service:
        yield service


@pytest.fixture
async def create_openai_client(start_server, speech_service):
    """A factory of official OpenAI clients. By default the agent has ASR and TTS enabled."""
    async with AsyncExitStack() as stack:

        async def start(agent=SPEECH_SETTINGS, **toml_fragments):
            site = await start_server(
                agent, extra_toml=speech_service.build_toml("ears"), **toml_fragments
            )
            client = AsyncOpenAI(base_url=f"{site.url}/v1", api_key=await site.create_key())
            client.site = site
            return await stack.enter_async_context(client)

        yield start
