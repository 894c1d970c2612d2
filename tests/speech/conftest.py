import pytest

from vaiven.speech import SpeechServices


@pytest.fixture(scope="session")
async def speech():
    """One set of real models for all the tests, which run on the session's loop."""
    services = SpeechServices({})
    yield services
    await services.close()
