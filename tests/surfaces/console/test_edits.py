"""Form edits survive concurrent saves, external file changes and network failures."""

from playwright.async_api import expect

from tests.support.browser import PHONE_OPTIONS, find_accessibility_violations
from tests.support.speech_service import run_speech_service
from tests.surfaces.console.client import AGENT_PATH
from tests.surfaces.console.locators import (
    delay_response,
    get_agent_picker,
    get_button,
    get_setting,
    save_settings,
)

SALES_AGENT = '[agents.sales]\nmodel = "main"\npage.title = "Sales"\n'


def get_input(page, key):
    return get_setting(page, key).locator("input, textarea")


async def test_what_is_changed_during_a_save_is_still_to_be_saved(start_console, open_console):
    operator = await start_console('page.title = "One"', extra_toml=SALES_AGENT)
    page, _ = await open_console(operator.link)
    await get_input(page, "page.title").fill("Two")
    await get_input(page, "page.greeting").fill("Hel")
    async with delay_response(page, f"**{AGENT_PATH}", get_button(page, "Save").click()):
        await get_input(page, "page.title").fill("One")
        await get_input(page, "page.greeting").fill("Hello")
        await get_agent_picker(page).select_option("sales")
    await expect(get_input(page, "page.title")).to_have_value("Sales")

    await get_agent_picker(page).select_option("support")
    await expect(page.get_by_text("2 unsaved changes")).to_be_visible()
    await save_settings(page)
    assert (operator.active_settings.page.title, operator.active_settings.page.greeting) == (
        "One",
        "Hello",
    )


async def test_only_a_value_that_was_shown_is_replaced(start_console, open_console):
    operator = await start_console()
    page, user_profile = await open_console(operator.link, reduced_motion="reduce", **PHONE_OPTIONS)
    user_profile.allow_errors("409")
    for key in ("page.title", "page.greeting"):
        await get_input(page, key).fill("Mine")
    greeting = "Hello. " * 200 + "Their greeting"
    await operator.save_changes({"page.title": "Their title", "page.greeting": greeting})
    alert = page.locator(".savebar [role=alert]")

    operator.edit_file("drain_seconds", "drain_second")
    await get_button(page, "Save").click()
    await expect(alert).to_contain_text("Correct the settings file first")
    operator.edit_file("drain_second", "drain_seconds")
    await get_button(page, "Save").click()
    for other_value in ("Their title", "Their greeting"):
        await expect(alert).to_contain_text(other_value)
    await expect(get_button(page, "Save")).to_be_in_viewport(ratio=1)
    assert await find_accessibility_violations(page) == []
    await save_settings(page)
    assert (operator.active_settings.page.title, operator.active_settings.page.greeting) == (
        "Mine",
        "Mine",
    )


async def test_an_edit_outlives_its_table_being_switched_off_elsewhere(start_console, open_console):
    async with run_speech_service() as speech:
        tts = 'output.tts = { service = "speech", voice = "ana" }'
        operator = await start_console(tts, extra_toml=speech.build_toml("speech"))
        page, user_profile = await open_console(operator.link)
        user_profile.allow_errors("409")
        await page.get_by_label("In answer to voice").check()
        await expect(page.get_by_text("1 unsaved change")).to_be_visible()
        operator.edit_file(tts, "")
        await get_button(page, "Save").click()
        await expect(page.get_by_text("output.tts was set to false meanwhile")).to_be_visible()
        await expect(page.get_by_label("In answer to voice")).to_be_checked()
        await expect(page.get_by_label("Text to speech")).to_be_checked()


async def test_a_language_with_two_voices_is_refused(start_console, open_console):
    async with run_speech_service() as speech:
        tts = 'output.tts = { service = "speech", voice = "ana", voices = { es = "ana" } }'
        operator = await start_console(tts, extra_toml=speech.build_toml("speech"))
        page, _ = await open_console(operator.link)
        await get_button(page, "Add a language").click()
        await page.keyboard.type("es")
        await page.get_by_label("Its voice").last.fill("eva")
        await expect(get_setting(page, "output.tts.voices")).to_contain_text('"es" is listed twice')
        await get_button(page, "Save").click()
        await expect(page.get_by_text("Nothing was saved")).to_be_visible()


async def test_a_wrong_value_that_was_hidden_stays_while_it_is_corrected(
    start_console, open_console
):
    operator = await start_console()
    page, _ = await open_console(operator.link)
    await page.get_by_label("Max attachments").fill("12")
    await get_setting(page, "input.attachments").get_by_label("Off").check()
    await get_button(page, "Save").click()
    await expect(page.get_by_label("Max attachments")).to_be_focused()
    await page.keyboard.press("Control+a")
    await page.keyboard.type("3")
    await expect(page.get_by_label("Max attachments")).to_be_visible()
    await save_settings(page)
    assert operator.active_settings.input.max_attachments == 3


async def test_a_form_opened_offline_is_validated_after_reconnecting(start_console, open_console):
    operator = await start_console(extra_toml=SALES_AGENT)
    page, user_profile = await open_console(operator.link)
    user_profile.allow_errors("net::ERR_")
    await page.route("**/sales/review", lambda route: route.abort(), times=1)
    await get_agent_picker(page).select_option("sales")
    await expect(page).to_have_title("sales · Settings · Vaivén")
    await expect(get_setting(page, "input.voice").get_by_label("Audio message")).to_be_disabled()


async def test_the_form_is_always_that_of_the_agent_in_the_picker(start_console, open_console):
    operator = await start_console('page.title = "Support"', extra_toml=SALES_AGENT)
    page, _ = await open_console(operator.link)
    title = get_input(page, "page.title")
    await get_agent_picker(page).select_option("sales")
    await expect(title).to_have_value("Sales")
    await title.fill("Mine")

    operator.edit_file(SALES_AGENT, "")
    await expect(get_agent_picker(page)).to_have_value("support")
    await expect(title).to_have_value("Support")
    await expect(page.locator(".banners")).to_contain_text("sales is no longer in vaiven.toml")

    operator.edit_file("[agents.support]", f"{SALES_AGENT}[agents.support]")
    await expect(get_agent_picker(page).locator("option")).to_have_text(["sales", "support"])
    await expect(get_agent_picker(page)).to_have_value("support")
    await expect(title).to_have_value("Support")
    await get_agent_picker(page).select_option("sales")
    await expect(title).to_have_value("Mine")
