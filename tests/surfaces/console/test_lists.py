"""The conversation and key lists in the browser match the latest request."""

import sqlite3
from contextlib import closing

from playwright.async_api import expect

from tests.support.process import run_vaiven
from tests.surfaces.console.client import AGENT_PATH
from tests.surfaces.console.locators import (
    confirm_dialog,
    delay_response,
    get_agent_picker,
    get_button,
    open_tab,
)
from vaiven.surfaces.console import conversations


async def test_stale_content_is_hidden_while_a_request_is_pending(start_console, open_console):
    operator = await start_console()
    chats = {text: await operator.site.create_chat() for text in ("brakes", "tyres")}
    for text, chat in chats.items():
        await chat.send_and_wait(text)
    page, user_profile = await open_console(operator.link)
    user_profile.allow_errors("net::ERR_", "404")
    entries, heading = page.locator(".found a"), page.locator(".reader h2")
    await open_tab(page, "Conversations")
    await entries.get_by_text("brakes").click()
    await expect(heading).to_have_text("brakes")
    click = entries.get_by_text("tyres").click()
    async with delay_response(page, f"**/conversations/{chats['tyres'].id}", click):
        await expect(get_button(page, "Delete")).to_be_hidden()
    await expect(heading).to_have_text("tyres")

    await operator.api.delete(f"/console/api/conversations/{chats['tyres'].id}")
    await get_button(page, "Delete").click()
    await confirm_dialog(page, "Delete")
    await expect(entries.locator("b")).to_have_text(["brakes"])

    await page.route("**/conversations?*", lambda route: route.abort())
    await page.get_by_label("Show only").select_option("failed")
    await expect(page.locator(".finder [role=alert]")).to_have_text("The server cannot be reached.")
    await expect(entries).to_have_count(0)


async def test_keyboard_focus_is_preserved(start_console, open_console, monkeypatch):
    monkeypatch.setattr(conversations, "_CONVERSATIONS_PER_PAGE", 1)
    monkeypatch.setattr(conversations, "_MESSAGES_PER_PAGE", 1)
    operator = await start_console(extra_toml='[agents.sales]\nmodel = "main"')
    for text in ("brakes", "tyres"):
        await (await operator.site.create_chat()).send_and_wait(text)
    page, _ = await open_console(operator.link)
    await open_tab(page, "Conversations")
    await get_button(page, "Show more").press("Enter")
    await expect(page.get_by_role("link", name="brakes")).to_be_focused()
    await page.keyboard.press("Enter")
    await get_button(page, "Show earlier messages").press("Enter")
    await expect(page.locator(".said.user")).to_be_focused()

    await get_agent_picker(page).press("ArrowDown")
    await expect(page).to_have_title("sales · Conversations · Vaivén")
    await page.keyboard.press("ArrowUp")
    await expect(page).to_have_title("support · Conversations · Vaivén")
    await expect(get_agent_picker(page)).to_be_focused()


async def test_a_new_key_stays_visible_while_old_ones_are_revoked(start_console, open_console):
    operator = await start_console()
    for _ in range(2):
        await operator.site.create_key()
    first, second = (key["id"] for key in (await operator.get(f"{AGENT_PATH}/keys"))["keys"])
    page, user_profile = await open_console(operator.link)
    user_profile.allow_errors("404", "net::ERR_")
    keys, new_key = page.locator(".keys li"), page.locator(".fresh pre")
    await page.route("**/keys", lambda route: route.abort(), times=1)
    await open_tab(page, "Connect")
    await expect(page.get_by_text("The server cannot be reached.")).to_be_visible()
    await open_tab(page, "Settings")
    await expect(get_button(page, "Save")).to_be_visible()

    async with delay_response(page, "**/keys", open_tab(page, "Connect")):
        await expect(page.get_by_text("The server cannot be reached.")).to_be_hidden()
        await get_button(page, "Create a key").click()
        await expect(keys).to_have_count(3)
    await expect(keys).to_have_count(3)

    await operator.api.delete(f"{AGENT_PATH}/keys/{second}")
    for key in (second, first):
        await get_button(page, f"Revoke {key}").click()
        await confirm_dialog(page, "Revoke")
    await expect(keys.get_by_text("Revoked")).to_have_count(2)
    await expect(new_key).to_be_visible()
    await keys.get_by_role("button").click()
    await confirm_dialog(page, "Revoke")
    await expect(new_key).to_be_hidden()


async def test_a_double_click_creates_one_named_key(start_console, open_console, tmp_path):
    operator = await start_console()
    page, _ = await open_console(operator.link)
    rows, create_button = page.locator(".keys li"), get_button(page, "Create a key")
    await open_tab(page, "Connect")
    await create_button.hover()
    for click_count in (1, 2):  # The server answers between the two clicks.
        await page.mouse.down(click_count=click_count)
        await page.mouse.up(click_count=click_count)
        await expect(rows).not_to_have_count(0)
        await expect(create_button).not_to_have_attribute("aria-busy", "true")
    assert len((await operator.get(f"{AGENT_PATH}/keys"))["keys"]) == 1

    await page.get_by_label("Key name").fill(" <b>Tienda</b>  de Ñuño ")
    await page.keyboard.press("Enter")
    await expect(rows.locator("b")).to_have_text(["<b>Tienda</b> de Ñuño"])
    await run_vaiven("keys", "create", "support", "--name", "CRM", "--data", "data", cwd=tmp_path)
    listing = (await run_vaiven("keys", "list", "--data", "data", cwd=tmp_path)).stdout
    names = [line.partition("active")[2].strip() for line in listing.splitlines()]
    assert names == ["", "<b>Tienda</b> de Ñuño", "CRM"]
    for name in ("a" * 101, "a\x1b[2J", "a\0"):
        assert (
            await operator.api.post(f"{AGENT_PATH}/keys", json={"name": name})
        ).status_code == 422


async def test_the_list_and_the_open_conversation_refresh(start_console, open_console, monkeypatch):
    monkeypatch.setattr(conversations, "_CONVERSATIONS_PER_PAGE", 3)
    operator = await start_console()
    chats = {
        text: await operator.site.create_chat() for text in ("brakes", "tyres", "lights", "bells")
    }
    for text, chat in chats.items():
        await chat.send_and_wait(text)
    page, _ = await open_console(operator.link)
    titles = page.locator(".found b")
    await open_tab(page, "Conversations")
    await get_button(page, "Show more").click()
    await titles.get_by_text("tyres").click()
    await page.locator(".reader summary").click()
    await page.get_by_role("link", name="tyres").focus()

    await chats["lights"].api.delete(chats["lights"].path)
    await (await operator.site.create_chat()).send_and_wait("chains")
    await chats["tyres"].send_and_wait("And tubes?")
    await expect(titles).to_have_text(["tyres", "chains", "bells", "brakes"])
    await expect(page.get_by_role("link", name="tyres")).to_be_focused()
    await expect(page.locator(".said.user .words")).to_have_text(["tyres", "And tubes?"])
    await expect(page.locator(".reader details[open]")).to_have_count(1)


async def test_search_finds_the_user_name_that_the_list_shows(start_console, open_console):
    operator = await start_console()
    await (await (await operator.site.create_visitor_client()).create_chat()).send_and_wait(
        "brakes"
    )
    await (await operator.site.create_chat()).send_and_wait("tyres")
    page, _ = await open_console(operator.link)
    await open_tab(page, "Conversations")
    rows = page.locator(".found a")
    await expect(rows).to_have_count(2)
    names = [text.partition(" · ")[0] for text in await rows.locator("small").all_inner_texts()]
    for name, title in zip(names, ("tyres", "brakes"), strict=True):
        await page.get_by_label("Search conversations").fill(name)
        await expect(rows.locator("b")).to_have_text([title])


async def test_a_search_result_opens_at_its_match(start_console, open_console, monkeypatch):
    monkeypatch.setattr(conversations, "_MESSAGES_PER_PAGE", 2)
    operator = await start_console()
    chat, filler = await operator.site.create_chat(), "línea 🚲\n" * 100
    for text in (filler, f"{filler}Un ÑANDÚ\n  gris.\n{filler}", f"{filler}Straße"):
        await chat.send_and_wait(text)
    page, _ = await open_console(operator.link)
    await open_tab(page, "Conversations")
    for phrase, expected in (("nandu gris", "ÑANDÚ gris"), ("strasse", "Straße")):
        await page.get_by_label("Search conversations").fill(phrase)
        await page.locator(".found p", has_text=expected).click()
        await expect(page.locator(".reader mark")).to_have_text(expected)
        await expect(page.locator(".reader mark")).to_be_in_viewport()


async def test_the_whole_prompt_is_shown_and_its_instructions_are_stored_once(
    start_console, open_console, model, tmp_path
):
    prices = "".join(f"Part number {index} costs twelve euros.\n" for index in range(1700))
    (tmp_path / "prices.txt").write_text(f"{prices}PELICAN")
    operator = await start_console(
        'knowledge = ["prices.txt"]', capabilities="context_tokens = 200000"
    )
    chat = await operator.site.create_chat()
    await chat.send_and_wait("Hi")
    await chat.send_and_wait(f"{prices}ALBATROSS")
    page, _ = await open_console(operator.link)
    await open_tab(page, "Conversations")
    await page.locator(".found a").click()
    await page.locator(".reader summary").last.click()
    instructions, message = page.locator("details[open] pre").first, page.locator("details[open]")
    assert await instructions.text_content() == model.requests[-1]["messages"][0]["content"]
    await expect(instructions).to_contain_text("PELICAN")
    await expect(message).to_contain_text("ALBATROSS")
    with closing(sqlite3.connect(tmp_path / "data" / "vaiven.db")) as database:
        assert "".join(database.iterdump()).count("PELICAN") == 1
