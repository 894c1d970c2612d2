import json

import pytest

from tests.support.files import create_pdf
from tests.support.process import find_free_port, run_vaiven
from tests.support.server import build_settings
from vaiven import SettingsError, load_settings

pytestmark = pytest.mark.slow

VALID_SETTINGS = '[models.main]\nprovider = "local"\n[agents.shop]\nmodel = "main"\n'


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            VALID_SETTINGS + "instruction = 'x'",
            'agents.shop.instruction: unknown key; did you mean "instructions"?',
        ),
        (
            VALID_SETTINGS + "input.voice = 'Speech-To-Text'",
            'agents.shop.input.voice: .* "speech_to_text"',
        ),
        (
            VALID_SETTINGS + "input.max_attachments = 10",
            "input.max_attachments: .*less than or equal to 9",
        ),
        (
            VALID_SETTINGS + "input.attachment_types = 'image'",
            "input.attachment_types: write a list",
        ),
        (
            VALID_SETTINGS + "input.attachment_types = ['images']",
            'input.attachment_types: .*mean "image"',
        ),
        (
            VALID_SETTINGS + "output.language = 'Spanish'",
            'output.language: write a language tag, such as "es"',
        ),
        (
            VALID_SETTINGS + "fallback_model = 'mian'",
            'fallback_model: there is no model "mian"; did you mean "main"',
        ),
        (VALID_SETTINGS.replace("local", "openai-compatible"), 'models.main: add name = "..."'),
        (VALID_SETTINGS.replace("agents.", "agent."), 'agent: unknown key; did you mean "agents"'),
        (
            VALID_SETTINGS + "[server]\npublic_url = 'chat.example'",
            "server.public_url: write a full address",
        ),
        (VALID_SETTINGS + "instructions = Be brief", "not valid TOML.*line 5"),
        ("", "agents: is missing"),
    ],
    ids=range(12),
)
def test_a_settings_error_names_the_file_the_key_and_the_fix(tmp_path, text, expected_message):
    (path := tmp_path / "vaiven.toml").write_text(text)
    with pytest.raises(SettingsError, match=rf"vaiven\.toml: .*{expected_message}"):
        load_settings(path)


def test_settings_saved_on_windows_read_the_same(tmp_path):
    text = VALID_SETTINGS + 'instructions = """Año\nnuevo"""\n'
    (plain := tmp_path / "a.toml").write_text(text, encoding="utf-8")
    (windows := tmp_path / "b.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_settings(windows) == load_settings(plain)


async def test_init_writes_settings_that_check_accepts_and_never_overwrites(tmp_path):
    assert "vaiven init" in (await run_vaiven("check", cwd=tmp_path)).stderr
    assert (await run_vaiven("init", cwd=tmp_path)).returncode == 0
    assert "already exists" in (await run_vaiven("init", cwd=tmp_path)).stderr
    result = await run_vaiven("check", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "as text (not taken by model main)" in result.stdout


async def test_check_warns_when_the_voice_does_not_speak_the_language(tmp_path):
    (tmp_path / "vaiven.toml").write_text(VALID_SETTINGS + 'output = { language = "es", tts = {} }')
    assert (
        'the language is "es" but the voice speaks'
        in (await run_vaiven("check", cwd=tmp_path)).stdout
    )
    assert "en_US-ljspeech-medium" in (await run_vaiven("voices", cwd=tmp_path)).stdout


async def test_a_missing_key_variable_stops_the_server_with_its_name(tmp_path, model):
    (tmp_path / "vaiven.toml").write_text(build_settings(model).replace("VAIVEN_TEST", "UNSET"))
    result = await run_vaiven("serve", "--port", "0", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(
        "Error: vaiven.toml: models.main: the environment variable UNSET_"
    )


async def test_keys_are_created_listed_and_revoked(tmp_path):
    key = (await run_vaiven("keys", "create", "assistant", cwd=tmp_path)).stdout.strip()
    assert (await run_vaiven("keys", "revoke", key, cwd=tmp_path)).returncode == 0
    columns = (await run_vaiven("keys", "list", cwd=tmp_path)).stdout.split()
    assert (columns[0], columns[1], columns[-1]) == (key.split("_")[1], "assistant", "revoked")
    assert (
        'did you mean "assistant"'
        in (await run_vaiven("keys", "create", "asistant", cwd=tmp_path)).stderr
    )


async def test_read_prints_a_line_for_each_file_and_fails_if_any_did(tmp_path):
    (tmp_path / "año.pdf").write_bytes(create_pdf(["The word on this page is PELICAN."]))
    (tmp_path / "empty.txt").touch()
    result = await run_vaiven("read", "--json", "absent", "año.pdf", "empty.txt", ".", cwd=tmp_path)
    lines = [json.loads(line) for line in result.stdout.splitlines()]

    assert result.returncode == 1
    assert [list(line) for line in lines] == [
        ["file", key] for key in ("error", "text", "error", "error")
    ]
    assert (await run_vaiven("read", "año.pdf", cwd=tmp_path)).stdout.strip() == lines[1][
        "text"
    ].strip()


async def test_chat_answers_each_line_of_a_pipe_and_takes_files(tmp_path, model):
    (tmp_path / "vaiven.toml").write_text(build_settings(model))
    (tmp_path / "my note.txt").write_text("PELICAN")
    model.enqueue_reply("One\x1b[2J.")
    model.enqueue_reply("Two.")
    result = await run_vaiven(
        "chat", cwd=tmp_path, stdin="Hi\n/attach 'my note.txt'\nWhich bird?\n"
    )

    assert (result.returncode, result.stdout) == (0, "One[2J.\nTwo.\n")
    assert "PELICAN" in model.get_user_text()
    assert not (tmp_path / "vaiven-data").exists()


async def test_chat_does_not_ask_about_a_file_that_was_refused(tmp_path, model):
    (tmp_path / "vaiven.toml").write_text(build_settings(model))
    (tmp_path / "empty.pdf").touch()
    result = await run_vaiven("chat", "empty.pdf", cwd=tmp_path, stdin="Summarise it\n")
    assert (result.returncode, result.stdout, model.requests) == (1, "", [])
    assert "empty.pdf is empty" in result.stderr


async def test_check_says_when_a_server_is_down_and_lists_knowledge(tmp_path):
    (tmp_path / "prices.csv").write_text("part,price\nchain,18")
    (tmp_path / "vaiven.toml").write_text(f"""
    agents.shop = {{ model = "main", knowledge = ["prices.csv"] }}
    [models.main]
    provider = "openai-compatible"
    name = "m"
    base_url = "http://127.0.0.1:{find_free_port()}/v1"
    """)
    output = (await run_vaiven("check", cwd=tmp_path)).stdout
    for finding in ("does not answer", "set context_tokens", "prices.csv: 2 rows"):
        assert finding in output
