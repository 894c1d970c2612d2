"""What an OpenAI-compatible model receives for each attachment mode, file type and capability."""

import io
import json
import zipfile
from base64 import b64decode
from html import unescape

import pytest
from PIL import Image

from tests.support.files import create_image, create_pdf, create_video, read_speech_wav
from tests.support.server import filter_events, get_reply_texts, get_status_and_code
from tests.support.speech_service import run_speech_service
from vaiven import SettingsError

pytestmark = pytest.mark.real_model

ALL_TYPES = ["image", "audio", "video", "document"]
WIRE_TYPES = {
    "image": "image_url",
    "audio": "input_audio",
    "video": "video_url",
    "document": "file",
}


def create_zip():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner.txt", "PELICAN")
    return buffer.getvalue()


@pytest.fixture(scope="module")
def samples():
    """One file of each type, containing PELICAN. No model accepts `sheet` as a native file."""
    return {
        "image": ("photo.png", create_image("PELICAN")),
        "audio": ("note.wav", read_speech_wav()),
        "video": ("clip.mp4", create_video("PELICAN")),
        "document": ("paper.pdf", create_pdf(["PELICAN is the word on this page."])),
        "file": ("bundle.zip", create_zip()),
        "sheet": ("table.csv", b"bird,count\nPELICAN,3\n"),
    }


def get_file_parts(request):
    content = request["messages"][-1]["content"]
    return [] if isinstance(content, str) else [part for part in content if part["type"] != "text"]


@pytest.mark.parametrize(
    "accepted_types", [[], ["image"], ALL_TYPES], ids=["text-only", "image", "everything"]
)
@pytest.mark.parametrize("mode", ["off", "llm", "system", "auto"])
async def test_what_the_model_receives(start_server, model, samples, mode, accepted_types):
    async with run_speech_service("PELICAN") as asr:
        startup = start_server(
            f'input.attachments = "{mode}"\ninput.voice = "off"\ninput.asr = "ears"',
            capabilities=f"accepts = {json.dumps(accepted_types)}\ncontext_tokens = 32000",
            extra_toml=asr.build_toml("ears"),
        )
        if mode == "llm" and not accepted_types:
            with pytest.raises(SettingsError, match=r'input\.attachments: "llm".*model "main"'):
                await startup
            return
        site = await startup
        for kind, (name, content) in samples.items():
            chat = await site.create_chat()
            response = await chat.post_file(content, name)
            if mode == "off" or (mode == "llm" and kind not in accepted_types):
                assert response.json()["error"]["code"] in ("attachments_off", "unsupported_file")
                continue
            assert get_reply_texts(
                await chat.send_and_wait("Which bird?", files=[response.json()["id"]])
            )
            as_file = mode in ("llm", "auto") and kind in accepted_types
            received = [part["type"] for part in get_file_parts(model.requests[-1])]
            assert received == ([WIRE_TYPES[kind]] if as_file else []), kind
            assert ("PELICAN" in model.get_user_text()) != as_file, kind
            assert name in model.get_user_text()


async def test_attachment_types_and_the_count_are_enforced_and_described(start_server, samples):
    chat = await (
        await start_server('input.attachment_types = ["document"]\ninput.max_attachments = 2')
    ).create_chat()
    error_response = await chat.post_file(samples["image"][1], "photo.pdf")
    files = [await chat.upload(b"text", f"{number}.txt") for number in range(3)]
    recording = await chat.upload(samples["audio"][1], "note.wav")
    policy = (await chat.api.get("/api/agents/support")).json()["attachments"]

    assert get_status_and_code(error_response) == (415, "unsupported_file")
    assert "photo.pdf is image (png); this agent accepts document" in error_response.text
    assert get_status_and_code(await chat.post(files=files)) == (422, "too_many_files")
    assert get_status_and_code(await chat.post(files=[recording])) == (415, "unsupported_file")
    assert (policy["types"], policy["max_count"]) == (["document"], 2)
    assert (await chat.post(files=files[:2])).status_code == 202


async def test_a_photo_is_converted_and_loses_its_location(start_server, model):
    chat = await (await start_server(capabilities='accepts = ["image"]')).create_chat()
    exif, photo = Image.Exif(), io.BytesIO()
    exif.get_ifd(0x8825)[2] = (40.0, 25.0, 0.0)
    Image.new("RGB", (5000, 2500), "teal").save(photo, "JPEG", exif=exif)
    await chat.send_and_wait("Where?", files=[await chat.upload(photo.getvalue(), "trip.jpg")])

    url = get_file_parts(model.requests[-1])[0]["image_url"]["url"]
    sent_image = Image.open(io.BytesIO(b64decode(url.partition(",")[2])))
    assert sent_image.size == (2048, 1024)
    assert not sent_image.getexif()


@pytest.mark.parametrize("mode", ["auto", "llm"])
async def test_a_file_that_the_provider_rejects_never_breaks_later_turns(
    start_server, model, samples, mode
):
    abilities = 'accepts = ["document"]\ncontext_tokens = 32000'
    chat = await (
        await start_server(f'input.attachments = "{mode}"', capabilities=abilities)
    ).create_chat()
    model.enqueue_reply(status=400, error="Invalid file data")
    events = await chat.send_and_wait(
        "Read it", files=[await chat.upload(*reversed(samples["document"]))]
    )

    assert get_reply_texts(events) == ["Hello there."]
    assert [notice["code"] for notice in filter_events("notice", events)] == ["file_rejected"]
    assert ("PELICAN" if mode == "auto" else "have not been given") in model.get_user_text()
    await chat.send_and_wait("And now?")
    assert ["file_data" in str(request) for request in model.requests] == [True, False, False]


async def test_old_files_are_rebuilt_when_the_model_changes(start_server, model, samples):
    site = await start_server(capabilities='accepts = ["document"]\ncontext_tokens = 32000')
    chat = await site.create_chat()
    await chat.send_and_wait("Read it", files=[await chat.upload(*reversed(samples["document"]))])
    settings = site.engine.settings
    text_only = {"main": settings.models["main"].model_copy(update={"accepts": ()})}
    await site.engine.reconfigure(settings.model_copy(update={"models": text_only}))
    await chat.send_and_wait("Which bird was it?")

    assert ["PELICAN" in str(request) for request in model.requests] == [False, True]


async def test_a_vision_model_describes_pictures_for_a_text_only_one(start_server, model):
    vision_settings = model.build_toml("eyes", 'accepts = ["image"]')
    chat = await (
        await start_server('input.vision_model = "eyes"', extra_toml=vision_settings)
    ).create_chat()
    model.enqueue_reply("A plain teal square.")
    await chat.send_and_wait(
        "What is it?", files=[await chat.upload(create_image(""), "square.png")]
    )

    assert [len(get_file_parts(request)) for request in model.requests] == [1, 0]
    assert "A plain teal square." in model.get_user_text()


async def test_an_image_without_text_is_reported_to_the_user_and_the_model(start_server, model):
    chat = await (await start_server()).create_chat()
    events = await chat.send_and_wait(
        "What is it?", files=[await chat.upload(create_image(""), "square.png")]
    )

    (notice,) = filter_events("notice", events)
    assert notice["message"] in unescape(model.get_user_text())
