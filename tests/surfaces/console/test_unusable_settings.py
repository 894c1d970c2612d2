"""Settings that are valid but cannot work are not saved as running."""

import pytest
from playwright.async_api import expect

from tests.support.server import get_status_and_code
from tests.surfaces.console.locators import get_button, get_setting, save_settings
from vaiven import SettingsError

STOCK_TOOL = (
    '[tools.stock]\ntype = "http"\nurl = "http://127.0.0.1:9/stock"\ndescription = "Stock."\n'
)


def build_extra_settings(model):
    keyless = model.build_toml("keyless").replace('api_key_env = "', 'api_key_env = "UNSET_')
    return STOCK_TOOL + keyless + model.build_toml("plain", "calls_tools = false")


async def test_unusable_models_and_speech_services_are_disabled(start_console, open_console, model):
    operator = await start_console('tools = ["stock"]', extra_toml=build_extra_settings(model))
    page, _ = await open_console(operator.link)
    for key, name, reason in (
        ("model", "plain", "cannot call stock"),
        ("fallback_model", "plain", "cannot call stock"),
        ("input.asr", "keyless", "UNSET_"),
    ):
        await expect(get_setting(page, key).locator(f'option[value="{name}"]')).to_be_disabled()
        await expect(get_setting(page, key)).to_contain_text(reason)
        response = await operator.save_changes({key: name})
        assert (
            get_status_and_code(response) == (422, "invalid_settings") and reason in response.text
        )
    speech = {"output.tts": True, "output.tts.service": "keyless"}
    assert "UNSET_" in (await operator.review_changes(speech))["problems"]["output.tts.service"]
    assert "UNSET_" in (await operator.save_changes(speech)).text


@pytest.mark.parametrize(
    ("agent", "key"),
    [
        ('model = "plain"\ntools = ["stock"]', "model"),
        (
            'steps.ask = { type = "model", model = "plain", tools = ["stock"], answer = true }',
            "steps.ask.model",
        ),
        ('model = "plain"\ninput.asr = "keyless"', "input.asr"),
    ],
)
async def test_a_settings_file_with_an_unusable_model_is_refused(start_server, model, agent, key):
    with pytest.raises(SettingsError, match=rf"agents\.sales\.{key}: "):
        await start_server(extra_toml=f"{build_extra_settings(model)}[agents.sales]\n{agent}")


async def test_a_voice_must_speak_the_language_of_the_replies(start_console, open_console):
    operator = await start_console('output.language = "es"')
    page, _ = await open_console(operator.link)
    await get_setting(page, "output.tts").get_by_role("switch").check()
    await get_button(page, "Save").click()
    await expect(page.get_by_text("Nothing was saved")).to_be_visible()
    await expect(get_setting(page, "output.tts.voice")).to_contain_text("but replies are in es")

    by_language = {"output.language": "auto", "output.tts.voices": {"es": "en_US-ljspeech-medium"}}
    for changes in ({}, by_language):
        response = await operator.save_changes({"output.tts": True} | changes)
        assert get_status_and_code(response) == (422, "invalid_settings")
    assert operator.active_settings.output.tts is None
    await get_setting(page, "output.language").locator("input").fill("en-GB")
    await save_settings(page)
