"""Nothing of a tool, a workflow or a model's reasoning reaches a visitor, on any surface."""

import json

import pytest

from tests.support import api_surfaces, app_surfaces  # noqa: F401  # They add to `SURFACES`.
from tests.support.speech_service import run_speech_service
from tests.support.surfaces import (
    ANSWER,
    OPERATOR_ONLY,
    QUESTIONS,
    STATIC,
    SURFACES,
    SurfaceHarness,
)
from tests.support.vendor_servers.server import Reply
from vaiven.surfaces import registry

MARKER = "zqxj"
TOOL_LABEL, FLOW_LABEL, STEP_LABEL, INNER_LABEL = "LabelTool", "LabelFlow", "LabelStep", "LabelIn"
LABELS = (TOOL_LABEL, FLOW_LABEL, STEP_LABEL, INNER_LABEL)

CODE = f'''
from vaiven import ToolError

def look(zqxj_parameter: str):
    """zqxj description"""
    return "zqxj result"

def refuse():
    raise ToolError("zqxj refusal")

def crash():
    raise KeyError("zqxj crash")

async def own(turn):
    async with turn.status("{FLOW_LABEL}", "workflow"), turn.status("{TOOL_LABEL}"):
        await turn.once("zqxj key", look, "zqxj argument")
    if "{QUESTIONS[1]}" in turn.text:
        await turn.once("zqxj refusal", refuse)
    return "{ANSWER} of them."
'''

TOOLS = f"""
[tools]
zqxj_look = {{ type = "python", function = "marked.py:look", label = "{TOOL_LABEL}" }}
zqxj_inner = {{ type = "python", function = "marked.py:look", label = "{INNER_LABEL}" }}
zqxj_refuse = {{ type = "python", function = "marked.py:refuse" }}
zqxj_crash = {{ type = "python", function = "marked.py:crash" }}

[workflows.zqxj_flow]
label = "{FLOW_LABEL}"
inputs = {{ zqxj_input = "string" }}

[workflows.zqxj_flow.steps.zqxj_call]
type = "tool"
label = "{STEP_LABEL}"
tool = "zqxj_inner"
arguments = {{ zqxj_parameter = "{{{{ inputs.zqxj_input }}}}" }}
next = "zqxj_think"

[workflows.zqxj_flow.steps.zqxj_think]
type = "model"
model = "main"
prompt = "zqxj prompt"
next = "zqxj_fail"

[workflows.zqxj_flow.steps.zqxj_fail]
type = "tool"
tool = "zqxj_crash"
answer = true
"""

AGENTS = {
    "model": 'model = "main"\ntools = ["zqxj_look", "zqxj_refuse", "zqxj_crash", "zqxj_flow"]',
    "flow": f"""
steps.zqxj_a = {{ type = "model", model = "main", prompt = "zqxj prompt", next = "zqxj_b" }}
steps.zqxj_b.type = "condition"
steps.zqxj_b.routes = [{{ when = "'{QUESTIONS[1]}' in message", next = "zqxj_c" }}]
steps.zqxj_b.otherwise = "zqxj_d"
steps.zqxj_c = {{ type = "tool", tool = "zqxj_refuse", next = "zqxj_d" }}
steps.zqxj_d.type = "model"
steps.zqxj_d.model = "main"
steps.zqxj_d.tools = ["zqxj_look", "zqxj_refuse", "zqxj_crash", "zqxj_flow"]
steps.zqxj_d.answer = true
""",
    "own": 'function = "marked.py:own"',
}

CALLS = (
    ("zqxj_look", {"zqxj_parameter": "zqxj argument"}),
    ("zqxj_refuse", {}),
    ("zqxj_crash", {}),
    ("zqxj_flow", {"zqxj_input": "zqxj argument"}),
    ("zqxj_made_up", {}),
)


def build_reply(request):
    last_message = request["messages"][-1]
    if "zqxj prompt" in json.dumps(last_message):
        return Reply(("zqxj step output",), thought="zqxj thought")
    if last_message["role"] == "user" and "zqxj" not in json.dumps(last_message):
        return Reply((), calls=CALLS, thought="zqxj thought")
    if QUESTIONS[1] in json.dumps(request["messages"]):
        return Reply(status=403, error="zqxj provider error")
    return Reply(("<think>zq", "xj thought</think>", ANSWER, " of them."), thought="zqxj thought")


@pytest.fixture
def collect_output(start_server, model, tmp_path):
    async def collect(surface, kind, output=""):
        (tmp_path / "marked.py").write_text(CODE)
        model.respond = build_reply
        async with run_speech_service() as speech:

            def build_settings(agent, server, extra_toml):
                return "\n".join(
                    [
                        f"[server]\ndrain_seconds = 0\n{server}",
                        model.build_toml("main", "context_tokens = 32000"),
                        speech.build_toml("voice"),
                        TOOLS,
                        f"[agents.support]\n{AGENTS[kind]}\n{output}",
                        'output.tts = { service = "voice", voice = "ana" }',
                        agent,
                        extra_toml,
                    ]
                )

            harness = SurfaceHarness(start_server, build_settings, tmp_path)
            await SURFACES[surface].exercise(harness)
        sent_text = "\n".join([*harness.outputs, *speech.synthesized_texts])
        assert ANSWER in "\n".join(harness.outputs)
        assert surface != "native_api" or ANSWER in " ".join(speech.synthesized_texts)
        assert kind == "own" or "zqxj result" in json.dumps(model.requests)
        return sent_text

    return collect


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("surface", SURFACES)
async def test_hidden_status_appears_in_no_output(collect_output, surface, kind):
    sent_text = await collect_output(surface, kind)
    for hidden_text in (MARKER, *LABELS, "Working"):
        assert hidden_text not in sent_text


@pytest.mark.parametrize("surface", SURFACES)
async def test_visible_status_contains_only_labels(collect_output, surface):
    status_settings = "output.show_tool_status = true\noutput.show_workflow_status = true"
    sent_text = await collect_output(surface, "model", status_settings)
    assert MARKER not in sent_text
    assert INNER_LABEL not in sent_text
    if SURFACES[surface].shows_status:
        assert all(label in sent_text for label in (TOOL_LABEL, FLOW_LABEL, STEP_LABEL))


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("setting", ["show_tool_status", "show_workflow_status"])
async def test_the_two_settings_are_independent(collect_output, kind, setting):
    sent_text = await collect_output("native_api", kind, f"output.{setting} = true")
    workflow_labels = {FLOW_LABEL} if kind == "own" else {FLOW_LABEL, STEP_LABEL}
    expected = {TOOL_LABEL} if setting == "show_tool_status" else workflow_labels
    assert {label for label in LABELS if label in sent_text} == expected
    assert MARKER not in sent_text


def test_every_http_surface_is_accounted_for():
    covered = [routes for surface in SURFACES.values() for routes in surface.covers]
    known_ids = {id(routes) for routes in (*covered, *OPERATOR_ONLY, *STATIC)}
    missing = [
        routes.endpoints[0].path for routes in registry.SURFACES if id(routes) not in known_ids
    ]
    assert not missing, f"add the surfaces that serve {missing} to tests/support/surfaces.py"
