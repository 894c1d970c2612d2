"""The OpenAI audio endpoints, against a loopback server that validates each request."""

import io
import wave

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.speech import sounds
from tests.speech.sounds import generate_silence, load_recording, write_wav
from tests.support.requirements import require_corpus
from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.settings.models import ModelSettings
from vaiven.speech import AudioClip, SpeechServices, Voice

AUDIO_CLIP = AudioClip(bytes(range(256)) * 20, 24000)


class FakeSpeechService:
    def __init__(self):
        self.requests, self.queued_responses = [], []
        self.voices = None
        self.app = web.Application(client_max_size=25 * 10**6)
        self.app.router.add_post("/v1/audio/transcriptions", self.handle_transcription)
        self.app.router.add_post("/v1/audio/speech", self.handle_speech)
        self.app.router.add_get("/v1/audio/voices", self.list_voices)

    def record_and_respond(self, request, fields, default_response):
        assert request.headers["Authorization"] == "Bearer hush"
        assert fields.pop("model") == "ears"
        self.requests.append(fields)
        return self.queued_responses.pop(0) if self.queued_responses else default_response

    async def handle_transcription(self, request):
        form = await request.post()
        fields = {name: " ".join(form.getall(name)) for name in form if name != "file"}
        assert fields.pop("response_format") == "json"
        assert (form["file"].filename, form["file"].content_type) == ("speech.wav", "audio/wav")
        with form["file"].file as upload, wave.open(io.BytesIO(upload.read())) as wav_file:
            assert (wav_file.getnchannels(), wav_file.getframerate()) == (1, 16000)
            text = f"{round(wav_file.getnframes() / 16000)} seconds."
        return self.record_and_respond(request, fields, web.json_response({"text": f" {text}"}))

    async def handle_speech(self, request):
        fields = await request.json()
        assert fields.pop("response_format") == "wav"
        # A streamed WAV has a placeholder length in its header.
        body = AUDIO_CLIP.encode_wav()[:40] + b"\xff" * 4 + AUDIO_CLIP.pcm
        return self.record_and_respond(
            request, fields, web.Response(body=body, content_type="audio/wav")
        )

    async def list_voices(self, request):
        return web.json_response({"voices": self.voices}, status=200 if self.voices else 404)


@pytest.fixture
async def service(monkeypatch):
    monkeypatch.setenv("EARS_KEY", "hush")
    service = FakeSpeechService()
    async with TestServer(service.app, host="127.0.0.1") as server:
        shared_settings = {
            "name": "ears",
            "base_url": str(server.make_url("/v1/")),
            "api_key_env": "EARS_KEY",
        }
        models = {
            "any": ModelSettings(provider="openai-compatible", **shared_settings),
            "named": ModelSettings(
                provider="openai-compatible", voices=["bella"], **shared_settings
            ),
            "openai": ModelSettings(provider="openai", **shared_settings),
            "google": ModelSettings(provider="google", **shared_settings),
        }
        speech = SpeechServices(models)
        service.get_tts, service.transcribe = speech.get_tts, speech.get_asr("any").transcribe
        yield service
        await speech.close()


@pytest.fixture
def recording_path():
    return require_corpus("speech") / "ljspeech-LJ001-0004-safari.mp4"


def build_error_response(status, message, code=None, **headers):
    body = {"error": {"message": message, "code": code}}
    return web.json_response(body, status=status, headers=headers)


async def test_a_recording_is_sent_as_wav_with_its_hints(service, recording_path):
    transcript = await service.transcribe(
        recording_path, languages=["en-GB"], vocabulary=["Vaivén", "Ana"]
    )
    assert (transcript.text, transcript.language) == ("5 seconds.", "en")
    assert service.requests == [{"language": "en", "prompt": "Vaivén, Ana."}]


async def test_the_language_field_that_the_model_takes_is_found_once(service, recording_path):
    service.queued_responses = [
        build_error_response(400, "Unsupported parameter: 'language'. Use 'languages'.")
    ]
    for _ in range(2):
        await service.transcribe(recording_path, languages=["en"])
    service.queued_responses = [web.json_response({"text": "Hola", "languages": [{"code": "es"}]})]
    assert (await service.transcribe(recording_path, languages=["en", "es"])).language == "es"
    list_requests = [{"languages[]": codes} for codes in ("en", "en", "en es")]
    assert service.requests == [{"language": "en"}, *list_requests]


async def test_silence_makes_no_call(service, tmp_path):
    transcript = await service.transcribe(
        write_wav(tmp_path / "quiet.wav", generate_silence(2), sounds.generate_noise("hum"))
    )
    assert (transcript.text, service.requests) == ("", [])


async def test_an_echo_of_the_hint_is_not_speech(service, recording_path):
    service.queued_responses = [web.json_response({"text": text}) for text in ("Vaivén, Ana.", "")]
    assert (await service.transcribe(recording_path, vocabulary=["Vaivén", "Ana"])).text == ""


async def test_a_recording_over_the_size_limit_is_sent_in_parts(service, tmp_path):
    path = write_wav(tmp_path / "long.wav", *[load_recording()] * 220)
    assert path.stat().st_size > 25 * 2**20
    transcript = await service.transcribe(path)
    lengths = [int(text.split()[0]) for _, text in transcript.segments]
    assert max(lengths) <= 120
    assert sum(lengths) == pytest.approx(transcript.seconds, abs=len(lengths))


async def test_transient_errors_are_retried_and_permanent_ones_reported(service, recording_path):
    service.queued_responses = [build_error_response(503, "Busy")]
    assert (await service.transcribe(recording_path)).text == "5 seconds."
    for response, detail, retryable in (
        (
            build_error_response(401, "Wrong key: hush", "invalid_api_key"),
            "HTTP 401, code invalid_api_key",
            False,
        ),
        (build_error_response(429, "Slow down", **{"Retry-After": "60"}), "HTTP 429", True),
        (build_error_response(429, "Pay", "insufficient_quota"), "insufficient_quota", False),
        (web.Response(text="<html>Sign in</html>"), "has no text", False),
    ):
        service.queued_responses = [response]
        with pytest.raises(ServiceError, match=detail) as raised:
            await service.transcribe(recording_path)
        assert raised.value.retryable == retryable
        assert "hush" not in str(raised.value)


async def test_synthesis_sends_the_voice_and_requires_audio(service):
    assert await service.get_tts("any").synthesize("Hola.", "bella") == AUDIO_CLIP
    await service.get_tts("openai").synthesize("Hi.", "voice_12")
    expected = [{"input": "Hola.", "voice": "bella"}, {"input": "Hi.", "voice": {"id": "voice_12"}}]
    assert service.requests == expected
    service.queued_responses = [web.json_response({"status": "queued"})]
    with pytest.raises(ServiceError, match="not audio"):
        await service.get_tts("any").synthesize("Hola.", "bella")


async def test_voices_come_from_the_settings_or_the_server(service):
    service.voices = ["adam", {"id": "dora", "language": "es"}]
    assert await service.get_tts("any").list_voices() == [Voice("adam", None), Voice("dora", "es")]
    for name, misspelled_voice, suggested_voice in (
        ("any", "dore", "dora"),
        ("named", "bela", "bella"),
    ):
        with pytest.raises(SettingsError, match=f'did you mean "{suggested_voice}"'):
            await service.get_tts(name).validate_voice(misspelled_voice)
    assert await service.get_tts("openai").validate_voice("alloy") == Voice("alloy", None)


async def test_any_voice_is_accepted_if_the_server_lists_none(service):
    assert (await service.get_tts("any").validate_voice("whoever")).name == "whoever"


async def test_an_unknown_or_unsupported_speech_service_is_refused(service):
    with pytest.raises(SettingsError, match='did you mean "named"'):
        service.get_tts("name")
    with pytest.raises(SettingsError, match="cannot be a speech service"):
        service.get_tts("google")
