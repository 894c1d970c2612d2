"""Validating and saving settings, and reloading the settings file."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.support.server import (
    InProcessServer,
    build_settings,
    get_reply_texts,
    get_status_and_code,
    serve_asgi_app,
    wait_until,
)
from tests.support.speech_service import run_speech_service
from tests.surfaces.console.client import AGENT_PATH, ConsoleClient
from vaiven import Engine
from vaiven.core.settings.input_output import InputSettings, OutputSettings, TtsSettings
from vaiven.settings_file import load_settings, parse_settings, read_starter_settings
from vaiven.surfaces import settings_reloader
from vaiven.surfaces.app import App
from vaiven.surfaces.console import form

TELEGRAM = 'channels.telegram = { token_env = "UNSET_BOT_TOKEN", allow = "everyone" }'


def test_the_form_has_every_input_and_output_option():
    tables = {"input": InputSettings, "output": OutputSettings, "output.tts": TtsSettings}
    keys = {f"{prefix}.{name}" for prefix, table in tables.items() for name in table.model_fields}
    assert keys <= form.get_fields().keys()


def test_editable_free_text_keys_match_the_allow_list():
    """A free-text key could hold a path, a URL or a secret."""
    free_text_keys = {
        key for key, field in form.get_fields().items() if field.kind in ("text", "list", "map")
    }
    assert free_text_keys == {
        *("model", "fallback_model", "instructions", "timezone", "access.origins"),
        *("input.asr", "input.asr_languages", "input.vocabulary", "input.vision_model"),
        *("output.language", "output.tts.service", "output.tts.voice", "output.tts.voices"),
        *("page.title", "page.greeting", "page.starters", "page.privacy_notice", "page.accent"),
    }


async def test_a_save_runs_at_once_and_keeps_the_file_as_it_was(start_console, model, tmp_path):
    operator = await start_console('instructions = "Old."  # why\ninput.attachments = "auto"')
    (target := tmp_path / "kept").mkdir()
    operator.settings_path.symlink_to(target := operator.settings_path.rename(target / "real.toml"))
    target.write_bytes(b"\xef\xbb\xbf" + target.read_bytes())
    target.chmod(0o640)
    before, chat = target.read_bytes(), await operator.site.create_chat()

    response = await operator.save_changes(
        {"instructions": "Say PELICAN.", "input.attachments": "off"}
    )

    assert response.json()["agents"][0]["values"]["input.attachments"] == "off"
    assert target.read_bytes() == before.replace(b"Old", b"Say PELICAN").replace(b"auto", b"off")
    assert (operator.settings_path.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)
    assert list(target.parent.iterdir()) == [target]
    assert get_status_and_code(await chat.post_file(b"text", "a.txt")) == (422, "attachments_off")
    await chat.send_and_wait("Hi")
    assert "Say PELICAN." in model.requests[0]["messages"][0]["content"]


async def test_nothing_outside_the_allow_list_can_be_set(start_console):
    operator = await start_console()
    before = operator.settings_path.read_text()
    for key, value in {
        "function": "os:system",
        "tools": ["stock"],
        "knowledge": ["secret.txt"],
        "channels.webhook.url": "https://elsewhere.example",
        "models.main.base_url": "https://elsewhere.example",
        "input": {"voice": "off"},
    }.items():
        assert get_status_and_code(await operator.save_changes({key: value})) == (403, "forbidden")
    for name in ("a.b", "x]\n[tools.x", "", "support"):
        created = await operator.api.post(
            "/console/api/agents", json={"name": name, "model": "main"}
        )
        assert created.status_code in (409, 422)
    assert operator.settings_path.read_text() == before

    text = '"""\n[tools.evil]\ntype = "python"\n#'
    assert (await operator.save_changes({"instructions": text})).is_success
    stored = load_settings(operator.settings_path)
    assert (stored.tools, stored.agents["support"].instructions) == ({}, text)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"input.max_attachments": 10}, "input.max_attachments: write a value less than or equal"),
        ({"input.voice": "audio_message"}, 'model "main" does not'),
        ({"model": "mian"}, 'did you mean "main"'),
        ({"timezone": "Madrid"}, "Europe/Madrid"),
        ({"page.starters": [None]}, "write text in quotes"),
    ],
)
async def test_an_invalid_save_changes_nothing_and_says_why(start_console, changes, cause):
    operator = await start_console()
    before = operator.settings_path.read_text(), operator.active_settings
    response = await operator.save_changes({"page.title": "New"} | changes)
    assert get_status_and_code(response) == (422, "invalid_settings")
    assert cause in response.json()["error"]["message"]
    assert (operator.settings_path.read_text(), operator.active_settings) == before


async def test_an_edit_made_meanwhile_is_kept_or_reported(start_console, monkeypatch):
    operator = await start_console('page.title = "One"\ninstructions = "Old."')
    operator.edit_file('"One"', '"Two"  # by hand')
    assert (
        await operator.save_changes({"instructions": "New."}, {"instructions": "Old."})
    ).is_success
    assert (
        'page.title = "Two"  # by hand\ninstructions = "New."' in operator.settings_path.read_text()
    )

    response = await operator.save_changes({"page.title": "Three"}, {"page.title": "One"})
    assert get_status_and_code(response) == (409, "conflict")
    assert '"Two"' in response.json()["error"]["message"]

    def edit_during_the_save(settings):
        if settings.agents["support"].instructions == "Newer.":
            operator.edit_file("Two", "Four")

    monkeypatch.setattr(settings_reloader, "check_channels", edit_during_the_save)
    assert get_status_and_code(await operator.save_changes({"instructions": "Newer."})) == (
        409,
        "conflict",
    )
    assert operator.active_settings.instructions == "New."
    await wait_until(lambda: operator.active_settings.page.title == "Four")


async def test_concurrent_saves_are_all_applied(start_console):
    operator = await start_console()
    changes = {"page.title": "T", "page.greeting": "G", "input.max_attachments": 4}
    await asyncio.gather(*(operator.save_changes({key: value}) for key, value in changes.items()))
    stored = form.get_values(load_settings(operator.settings_path).agents["support"])
    assert {key: stored[key] for key in changes} == changes


@pytest.mark.parametrize(
    ("invalid_toml", "cause"),
    [
        ("input.voise = 1", 'did you mean "voice"'),
        ("= =", "not valid TOML"),
        (TELEGRAM, "UNSET_BOT_TOKEN"),
        ("[storage]\nretention_days = 1", "needs a restart"),
    ],
)
async def test_a_bad_edit_leaves_the_last_good_settings_running(
    start_console, caplog, invalid_toml, cause
):
    operator = await start_console("# here")
    operator.edit_file("# here", invalid_toml)
    await wait_until(lambda: cause in caplog.text)
    assert cause in (await operator.get_overview())["problem"]
    assert get_reply_texts(await (await operator.site.create_chat()).send_and_wait("Hi")) == [
        "Hello there."
    ]
    assert get_status_and_code(await operator.save_changes({"page.title": "T"})) == (
        409,
        "conflict",
    )

    operator.edit_file(invalid_toml, 'page.title = "Mended"')
    await wait_until(lambda: operator.active_settings.page.title == "Mended")
    assert (await operator.get_overview())["problem"] is None


async def test_a_new_agent_answers_at_once(start_console):
    operator = await start_console()
    created = await operator.api.post("/console/api/agents", json={"name": "b", "model": "main"})
    assert [agent["name"] for agent in created.json()["agents"]] == ["support", "b"]
    assert load_settings(operator.settings_path).agents["b"].model == "main"
    assert get_reply_texts(await (await operator.site.create_chat("b")).send_and_wait("Hi")) == [
        "Hello there."
    ]


@pytest.mark.parametrize("is_starter", [True, False])
async def test_with_no_file_only_the_starter_is_saved(model, tmp_path, monkeypatch, is_starter):
    # The real starter would load its local models.
    text = build_settings(model, "# a comment")
    monkeypatch.setattr(settings_reloader, read_starter_settings.__name__, lambda: text)
    path = tmp_path / "vaiven.toml"
    app = App(Engine(parse_settings(text), tmp_path / "data"), path if is_starter else None)
    async with serve_asgi_app(app) as url, AsyncExitStack() as stack:
        operator = await ConsoleClient.sign_in(InProcessServer(app, url, stack))
        assert bool((await operator.get_overview())["read_only"]) != is_starter
        response = await operator.save_changes({"page.title": "Mine"})
        assert response.is_success == path.exists() == is_starter
        if is_starter:
            assert "# a comment" in path.read_text()
            operator.edit_file("Mine", "Edited")
            await wait_until(lambda: operator.active_settings.page.title == "Edited")


async def test_options_are_ruled_out_by_the_chosen_models(start_console, model):
    keyless = model.build_toml("keyless").replace('api_key_env = "', 'api_key_env = "UNSET_')
    operator = await start_console(
        extra_toml=model.build_toml("rich", 'accepts = ["image", "audio"]') + keyless
    )

    plain = (await operator.review_changes({}))["unavailable"]
    assert plain["input.voice"] == {
        "audio_message": 'needs every model to accept audio, and model "main" does not'
    }
    assert list(plain["input.attachments"]) == ["llm"]
    assert list(plain["input.vision_model"]) == ["keyless", "main"]
    assert "UNSET_" in plain["model"]["keyless"]

    changes = {"model": "rich", "input.attachments": "llm", "input.voice": "audio_message"}
    rich = await operator.review_changes(changes)
    assert rich["problems"] == rich["unavailable"]["input.voice"] == {}
    assert list(rich["unavailable"]["input.attachment_types"]) == ["video", "document", "file"]
    narrowed = await operator.review_changes(changes | {"fallback_model": "main"})
    assert narrowed["problems"].keys() == {"input.voice", "input.attachments"}
    assert (await operator.save_changes(changes)).is_success


@pytest.mark.parametrize(
    "strategy",
    ['function = "own.py:answer"', 'steps.a = { type = "model", model = "main", answer = true }'],
)
async def test_a_flow_or_custom_agent_is_editable_but_keeps_its_strategy(
    start_console, model, tmp_path, strategy
):
    (tmp_path / "own.py").write_text("async def answer(turn):\n    return 'Hello there.'\n")
    operator = await start_console(
        settings=f"{model.build_toml('main')}\n[agents.support]\n{strategy}\n"
    )
    assert "audio_message" in (await operator.review_changes({}))["unavailable"]["input.voice"]
    assert get_status_and_code(await operator.save_changes({"model": "main"})) == (
        422,
        "invalid_settings",
    )
    assert (await operator.save_changes({"input.send_mode": "single_turn"})).is_success
    assert operator.active_settings.input.send_mode == "single_turn"
    assert get_reply_texts(await (await operator.site.create_chat()).send_and_wait("Hi")) == [
        "Hello there."
    ]


async def test_a_voice_can_be_previewed_before_it_is_saved(start_console):
    async with run_speech_service() as speech:
        operator = await start_console(extra_toml=speech.build_toml("speech"))
        voices = (await operator.get("/console/api/voices", service="speech"))["voices"]
        assert [voice["name"] for voice in voices] == ["ana"]
        sample, path = {"service": "speech", "text": "Hi"}, "/console/api/voices/preview"
        response = await operator.api.post(path, json=sample | {"voice": "ana"})
        assert (response.content[:4], speech.synthesized_texts) == (b"RIFF", ["Hi"])
        assert (
            "did you mean" in (await operator.api.post(path, json=sample | {"voice": "anna"})).text
        )

        voice = {"output.tts.service": "speech", "output.tts.voice": "ana"}
        await operator.save_changes(voice)
        assert operator.active_settings.output.tts is None
        await operator.save_changes(voice | {"output.tts": True})
        assert load_settings(operator.settings_path).agents["support"].output.tts.voice == "ana"
        await operator.save_changes({"output.tts": False})
        assert "tts" not in operator.settings_path.read_text()
        assert (
            await operator.api.post(f"{AGENT_PATH}x/review", json={"changes": {}})
        ).status_code == 404
