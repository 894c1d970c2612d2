"""While a model server is unreachable, its capabilities are unknown rather than absent."""

import pytest

from tests.support.files import create_image
from tests.support.server import build_settings, get_reply_texts, get_status_and_code
from vaiven import SettingsError

LISTING = {
    "id": "m",
    "context_length": 32_000,
    "architecture": {"input_modalities": ["text", "image", "audio"]},
}


@pytest.mark.parametrize(
    "agent",
    [
        'input.attachments = "llm"',
        'input.voice = "audio_message"',
        'input.vision_model = "main"',
        f'instructions = "{"Be very polite. " * 1500}"',
    ],
    ids=["attachments", "voice", "vision_model", "instructions"],
)
async def test_the_server_starts_and_the_first_turn_probes_again(start_server, model, agent):
    model.pages = {"/v1/models": 503}
    chat = await (await start_server(agent)).create_chat()
    model.pages = {"/v1/models": {"data": [LISTING]}}
    assert get_reply_texts(await chat.send_and_wait("Hi")) == ["Hello there."]


async def test_an_upload_gets_503_until_the_server_answers(start_server, model):
    model.pages = {"/v1/models": 503}
    chat = await (await start_server('input.attachments = "llm"')).create_chat()
    assert get_status_and_code(await chat.post_file(create_image("A"), "a.png")) == (
        503,
        "model_unavailable",
    )
    model.pages = {"/v1/models": {"data": [LISTING]}}
    await chat.send_and_wait("Look", files=[await chat.upload(create_image("A"), "a.png")])
    assert "image_url" in str(model.requests[-1])


async def test_a_conflict_that_the_server_reports_later_is_logged(start_server, model, caplog):
    model.pages = {"/v1/models": 503}
    chat = await (await start_server('input.attachments = "llm"')).create_chat()
    model.pages = {"/v1/models": {"data": [{"id": "m", "max_model_len": 8000}]}}
    assert get_status_and_code(await chat.post_file(create_image("A"), "a.png"))[0] in (415, 422)
    assert "agents.support.input.attachments" in caplog.text


async def test_a_conflict_in_the_settings_alone_is_still_refused(
    start_server, model, unused_tcp_port
):
    settings = build_settings(model, 'input.attachments = "llm"', capabilities="accepts = []")
    with pytest.raises(SettingsError, match="attachments"):
        await start_server(
            settings=settings.replace(model.url, f"http://127.0.0.1:{unused_tcp_port}")
        )


async def test_knowledge_that_needs_a_vision_model_is_read_later(start_server, model, tmp_path):
    (photo := tmp_path / "shop.png").write_bytes(create_image(""))
    model.enqueue_reply(status=503)
    agent = f"knowledge = ['{photo}']\ninput.vision_model = 'main'"
    chat = await (await start_server(agent, capabilities='accepts = ["image"]')).create_chat()
    model.enqueue_reply("A red storefront")
    assert get_reply_texts(await chat.send_and_wait("Hi")) == ["Hello there."]
    assert "A red storefront" in str(model.requests[-1])
