"""Any settings change can be written to any TOML layout of an agent's table."""

import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaiven.settings_file import parse_settings, read_starter_settings
from vaiven.surfaces.console import form
from vaiven.surfaces.console.toml_editor import rewrite_agent

MODEL = '[models.main]  # first\nprovider = "local"\n'
LAYOUTS = {
    "starter": read_starter_settings().replace("agents.assistant", "agents.a"),
    "bare": f'{MODEL}[agents.a]\nmodel = "main"',
    "dotted": f'{MODEL}[agents.a]\ninput.voice = "off"\nmodel = "main"  # mine\n'
    'output.tts.voice = "x"\ninput.max_attachments = 2\npage.title = "T"\n\n[limits]\n',
    "inline": f'{MODEL}[agents]\na = {{ model = "main", input = {{ voice = "off" }} }}\n',
    "dotted agent": f'{MODEL}[agents]\na.model = "main"\na.page.title = "T"\nb.model = "main"\n',
    "dotted root": f'agents.a.model = "main"\nagents.a.input.voice = "off"\n{MODEL}',
    "scattered": f'[agents.a.output.tts]\nvoice = "x"\n{MODEL}[agents.b]\nmodel = "main"\n'
    '[agents.a]\nmodel = "main"\n[limits]\n[agents.a.output.tts.voices]\nes = "y"\n',
    "windows": read_starter_settings()
    .replace("agents.assistant", "agents.a")
    .replace("\n", "\r\n"),
}
TEXTS = st.text("ab é\"'\\\n\r\t#[]=\x1b\x7f😀", max_size=12)
CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "instructions": TEXTS,
        "fallback_model": st.sampled_from([None, "main"]),
        "input.voice": st.just("speech_to_text"),
        "input.merge_seconds": st.sampled_from([2.0, 0.5]),
        "input.vocabulary": st.lists(TEXTS, max_size=2),
        "output.show_tool_status": st.booleans(),
        "output.tts": st.booleans(),
        "output.tts.voices": st.dictionaries(st.sampled_from(["es", "pt-BR"]), st.just("v")),
        "page.title": st.none() | TEXTS,
        "access.anonymous": st.booleans(),
    },
)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(changes=CHANGES)
def test_the_change_is_made_and_nothing_else(layout, changes):
    if "output.tts.voices" in changes:
        changes |= {"output.tts": True}
    text = LAYOUTS[layout]
    new_text = rewrite_agent(text, "a", changes)

    before, after = parse_settings(text), parse_settings(new_text)
    expected = form.get_values(before.agents["a"]) | changes
    if not expected["output.tts"]:
        expected |= {
            k: f.default for k, f in form.get_fields().items() if k.startswith("output.tts.")
        }
    assert form.get_values(after.agents["a"]) == expected
    assert (after.models, after.agents.get("b")) == (before.models, before.agents.get("b"))
    for line in text.splitlines():
        if "#" in line and "tts" not in line:
            assert line[line.index("#") :] in new_text


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_new_agent_is_added_to_any_layout(layout):
    expected = tomllib.loads(LAYOUTS[layout])
    expected["agents"]["new"] = {"model": "main"}
    assert tomllib.loads(rewrite_agent(LAYOUTS[layout], "new", {"model": "main"})) == expected


@pytest.mark.parametrize("layout", ["starter", "windows"])
def test_one_value_changes_and_no_other_byte(layout):
    text = LAYOUTS[layout]
    expected = text.replace("max_attachments = 9", "max_attachments = 4")
    assert rewrite_agent(text, "a", {"input.max_attachments": 4}) == expected


def test_new_keys_are_written_in_conventional_style():
    changes = {"instructions": "One.\nTwo.", "input.merge_seconds": 3.0, "output.tts.voice": "v"}
    assert rewrite_agent(LAYOUTS["bare"] + "\n", "a", changes) == (
        f'{LAYOUTS["bare"]}\ninstructions = """One.\nTwo."""\n\n'
        '[agents.a.input]\nmerge_seconds = 3\n\n[agents.a.output]\ntts = {voice = "v"}\n'
    )


def test_a_comment_stays_with_the_table_below_it():
    agent_table, next_table = (
        '[agents.a]\nmodel = "main"\n# knowledge = []\n',
        f"\n# The model\n{MODEL}",
    )
    added = 'timezone = "Europe/Madrid"\n\n[agents.a.page]\ntitle = "T"\n'
    changes = {"timezone": "Europe/Madrid", "page.title": "T"}
    assert rewrite_agent(agent_table + next_table, "a", changes) == agent_table + added + next_table
    new = '\n[agents.b]\nmodel = "main"\n'
    assert (
        rewrite_agent(agent_table + next_table, "b", {"model": "main"})
        == agent_table + new + next_table
    )
