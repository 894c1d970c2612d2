import json

import pytest
from click.testing import CliRunner

from tests.agents.helpers import (
    FakePaymentTool,
    call_tool,
    collect_events,
    get_statuses,
    get_system_prompt,
    get_tool_results,
    get_transcript,
    send_and_wait,
)
from tests.support.files import create_image
from vaiven import Refused, ServiceError, SettingsError, ToolError
from vaiven.core.events import TextDelta
from vaiven.settings_file import parse_settings
from vaiven.speech import AudioClip
from vaiven.surfaces.cli import main

QUOTE_WORKFLOW = """
[workflows.quote]
label = "Quoting"
inputs = { part = "string", count = { type = "integer", required = false } }
[workflows.quote.steps]
price.type = "tool"
price.label = "Pricing"
price.tool = "price"
price.arguments = { part = "{{ inputs.part }}", count = "{{ inputs.count }}" }
price.next = "size"
price.on_error = "sorry"
size.type = "condition"
size.routes = [{ when = "steps.price.total > 50", next = "pitch" }]
size.otherwise = "plain"
pitch = { type = "model", model = "main", prompt = "Sell {{ steps.price.items }}", answer = true }
plain = { type = "template", text = "{{ inputs.part }}: {{ steps.price.total }}", answer = true }
sorry = { type = "template", text = "No quote: {{ steps.price.error }}", answer = true }
"""
ROUTER_AGENT = """
instructions = "You sell bicycles."
[agents.support.steps]
route = { type = "model", model = "main", choices = ["sales", "after sales"], next = "pick" }
pick.type = "condition"
pick.routes = [{ when = "steps.route == 'after sales'", next = "help" }]
pick.otherwise = "echo"
help = {type = "model", model = "second", instructions = "Topic: {{ steps.route }}", answer = true}
echo = { type = "template", text = "You said {{ message }}", answer = true }
"""
IMAGE_AND_AUDIO = 'accepts = ["image", "audio"]'


def get_price(part: str, count: int = 1):
    if part == "unicorn":
        raise ToolError("we sell none")
    return {"total": 20 * count, "items": [part]}


async def test_a_workflow_routes_on_typed_values_and_reports_its_steps(start_conversation, model):
    chat = await start_conversation(
        'tools = ["quote"]\noutput.show_workflow_status = true', QUOTE_WORKFLOW, price=get_price
    )
    assert await call_tool(chat, model, "quote", {"part": "{{ 7 * 7 }}"}) == "{{ 7 * 7 }}: 20"
    assert await call_tool(chat, model, "quote", {"part": "unicorn"}) == "No quote: we sell none"
    assert "invalid arguments" in await call_tool(chat, model, "quote", {"part": "a", "count": "3"})

    model.enqueue_reply(calls=(("quote", {"part": "chain", "count": 3}),))
    model.enqueue_reply("A fine chain")
    events = await collect_events(chat)
    assert model.requests[-2]["messages"][1:] == [{"role": "user", "content": 'Sell ["chain"]'}]
    assert get_tool_results(model)[-1] == "A fine chain"
    assert "".join(e.text for e in events if isinstance(e, TextDelta)) == "Hello there."
    status_events = get_statuses(events)
    assert status_events[:3] == [
        ("Quoting", "running"),
        ("Pricing", "running"),
        ("Pricing", "done"),
    ]
    assert (len(status_events), status_events[-1]) == (8, ("Quoting", "done"))


async def test_a_running_workflow_finishes_all_its_steps_across_a_merge(start_conversation, model):
    flow = """[workflows.buy.steps]
    pay = { type = "tool", tool = "charge", next = "write" }
    write = { type = "model", model = "main", prompt = "Thank", tools = ["ship"], answer = true }"""
    payment, shipped = FakePaymentTool(), []
    chat = await start_conversation(
        'tools = ["buy"]\noutput.show_workflow_status = true',
        flow,
        charge=payment.charge,
        ship=lambda: shipped.append(1),
    )
    for reply in ({"calls": (("buy", {}),)}, {"calls": (("ship", {}),)}):
        model.enqueue_reply(**reply)
    model.enqueue_reply("Thanks")
    model.enqueue_reply(calls=(("buy", {}),))
    await chat.send("Buy it")
    await payment.started.wait()
    merged = await chat.send("please")
    payment.release.set()
    await chat.reply(merged)
    last_lines = [result.splitlines()[-1] for result in get_tool_results(model)]
    assert (payment.charges, shipped, last_lines) == (["A1"], [1], ["Thanks", "Thanks"])


@pytest.mark.parametrize("receives_files", [True, False])
async def test_a_workflow_that_receives_files_joins_the_intersection(
    start_conversation, model, receives_files
):
    flow = f"""{model.build_toml("second", 'accepts = ["image"]')}
    [workflows.look]
    attachments = {json.dumps(receives_files)}
    steps.see = {{ type = "model", model = "second", prompt = "Describe it", answer = true }}"""
    chat = await start_conversation('input.attachments = "llm"', flow, capabilities=IMAGE_AND_AUDIO)
    assert (await chat.agent.get_input_policy()).types == ["image"] + ["audio"] * (
        not receives_files
    )
    await call_tool(chat, model, "look", files=[await chat.upload(create_image("7"), "a.png")])
    assert ("image_url" in json.dumps(model.requests[1])) == receives_files


async def test_only_the_answer_step_streams_text(start_conversation, model):
    chat = await start_conversation(ROUTER_AGENT, model.build_toml("second"))
    model.enqueue_reply("**After sales**.")
    model.enqueue_reply("Bring ", "it in")
    events = await collect_events(chat, "It broke")
    assert "".join(e.text for e in events if isinstance(e, TextDelta)) == "Bring it in"
    assert get_system_prompt(model).startswith("You sell bicycles.\nTopic: after sales\n")
    model.enqueue_reply("No idea")
    assert (await send_and_wait(chat, "{{ 7 * 7 }}")).text == "You said {{ 7 * 7 }}"
    assert "Bring it in" in json.dumps(model.requests[-1])


async def test_a_model_step_can_return_fields(start_conversation, model):
    chat = await start_conversation("""
    steps.read = { type = "model", model = "main", returns = "json", next = "say" }
    steps.say = { type = "template", text = "Size {{ steps.read.size + 1 }}", answer = true }""")
    model.enqueue_reply('```json\n{"size": 53}\n```')
    assert (await send_and_wait(chat)).text == "Size 54"
    with pytest.raises(ServiceError, match="form that was asked"):
        await send_and_wait(chat)


async def test_templates_are_sandboxed(start_conversation):
    text = "{{ message.__class__.__mro__ }}{{ cycler.__init__.__globals__.os.getcwd() }}"
    chat = await start_conversation(
        f'steps.say = {{ type = "template", text = "{text}", answer = true }}'
    )
    with pytest.raises(ServiceError, match="ran into a problem"):
        await send_and_wait(chat)


@pytest.mark.parametrize("repeatable", [False, True])
async def test_a_tool_step_runs_once_though_a_merge_changes_its_arguments(
    start_conversation, model, repeatable
):
    steps = f"""[agents.support.steps]
    pay.type = "tool"
    pay.tool = "charge"
    pay.arguments = {{ order = "{{{{ message }}}}" }}
    pay.repeatable = {json.dumps(repeatable)}
    pay.next = "say"
    say = {{ type = "model", model = "main", prompt = "{{{{ steps.pay }}}}", answer = true }}"""
    payment = FakePaymentTool()
    chat = await start_conversation(steps, charge=payment.charge)
    await chat.send("A1")
    await payment.started.wait()
    merged = await chat.send("thanks")
    payment.release.set()
    await chat.reply(merged)
    assert payment.charges == ["A1"] + ["A1\nthanks"] * repeatable
    assert model.get_user_text().endswith(f"receipt for {payment.charges[-1]}")
    assert ("was not run again" in get_system_prompt(model)) != repeatable
    assert [role for role, _ in await get_transcript(chat)] == ["user", "user", "assistant"]


@pytest.mark.parametrize("order", ["{{ message }}", "always the same"])
async def test_a_template_answer_says_when_a_correction_came_too_late(start_conversation, order):
    steps = f"""[agents.support.steps]
    pay = {{ type = "tool", tool = "charge", arguments = {{ order = "{order}" }}, next = "say" }}
    say = {{ type = "template", text = "Ordered.", answer = true }}"""
    payment = FakePaymentTool()
    chat = await start_conversation(steps, charge=payment.charge)
    await chat.send("A1")
    await payment.started.wait()
    merged = await chat.send("No, B2")
    payment.release.set()
    reply = await chat.reply(merged)
    assert (reply.text, len(payment.charges)) == ("Ordered.", 1)
    assert [notice.code for notice in reply.notices] == ["message_too_late"] * ("message" in order)


async def test_a_flow_agent_accepts_what_all_its_models_do(start_conversation, model):
    second = model.build_toml("second", 'accepts = ["image"]')
    with pytest.raises(SettingsError, match=r'agents.support.input.voice: .*model "second" does'):
        await start_conversation(
            f'input.voice = "audio_message"\n{ROUTER_AGENT}', second, capabilities=IMAGE_AND_AUDIO
        )
    chat = await start_conversation(
        f'input.attachments = "llm"\n{ROUTER_AGENT}', second, capabilities=IMAGE_AND_AUDIO
    )
    with pytest.raises(Refused, match="this agent accepts image"):
        await chat.upload(AudioClip(b"\0\1" * 800, 8000).encode_wav(), "a.wav", "attachment")
    model.enqueue_reply("after sales")
    await send_and_wait(chat, files=[await chat.upload(create_image("7"), "a.png")])
    assert ["image_url" in json.dumps(request) for request in model.requests] == [True, True]


def test_check_shows_tools_flows_and_the_model_that_removes_an_ability(tmp_path):
    def build_model_toml(name, accepts):
        return f'[models.{name}]\nprovider = "anthropic"\nname = "m"\napi_key_env = "K"\n{accepts}'

    (tmp_path / "prices.py").write_text("def price(part: str, count: int = 1): ...")
    (path := tmp_path / "vaiven.toml").write_text(f"""
    {build_model_toml("main", 'accepts = ["image", "document"]')}
    {build_model_toml("second", 'accepts = ["image"]')}
    [tools]
    price = {{ type = "python", function = "prices.py:price" }}
    down = {{ type = "mcp", command = ["./no-such-program"] }}
    {QUOTE_WORKFLOW}
    [agents.support]
    {ROUTER_AGENT.replace('model = "second"', 'model = "second", tools = ["quote", "down"]')}""")
    output = CliRunner().invoke(main, ["check", "--config", str(path)], env={"K": "key"}).output
    for line in (
        "model second removes document",
        "route: model main -> pick",
        'quote(part, count), labelled "Quoting"',
        'price(part, count): python, labelled "Working"',
        "down: warning: the MCP server cannot be reached (No such file or directory)",
    ):
        assert line in output, output


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('otherwise = "plain"', 'otherwise = "price"', r"quote.steps.\w+: these form a cycle"),
        ('price.next = "size"', "", "quote.steps.price.next: .*dead end"),
        ('size.otherwise = "plain"', "", "quote.steps.size.otherwise: .*dead end"),
        ('next = "pitch"', 'next = "pich"', 'steps.size.routes: .*did you mean "pitch"'),
        ('price.on_error = "sorry"', "", "quote.steps.sorry: no step leads here"),
        ('model = "main", p', 'model = "mian", p', 'quote.steps.pitch.model: .*mean "main"'),
        ('price.tool = "price"', 'price.tool = "prize"', "quote.steps.price.tool: there is no"),
        ('price.tool = "price"', 'price.tool = "price.x"', 'steps.price.tool: write "price"'),
        ('price.tool = "price"', 'price.tool = "quote"', "workflows.quote: these form a cycle"),
        ("{{ inputs.count }}", "{{ inputs.cont }}", 'price.arguments.count: .*mean "count"'),
        ("steps.price.items", "steps.plain", 'pitch.prompt: there is no earlier step "plain"'),
        ("total > 50", "total >", "quote.steps.size.routes: line 1"),
        ("price.error", "price.error | shout", "steps.sorry.text: .*shout"),
        ('price.label = "Pricing"', 'price.text = "x"', "steps.price.text: does not apply"),
        ('tools = ["quote"]', 'tools = ["qote"]', 'agents.support.tools: .*mean "quote"'),
        ('tools = ["quote"]', 'instructions = "{{ plan }}"', "instructions: .*variables.plan"),
        ('tools = ["quote"]', 'function = "a.py:b"', "support.function: does not go with model"),
        ('tools = ["quote"]', "restartable = true", "support.restartable: applies only"),
        ("example.test/", "example.test/{part}", 'tools.price.url: there is no parameter "part"'),
        ("example.test/", "{part}.test/", "tools.price.url: .*not in the host"),
        ('type = "http"', 'type = "python"', "tools.price.url: does not apply"),
    ],
)
def test_an_invalid_setting_is_refused_at_load_with_its_key(old, new, error):
    valid = f"""
    models.main.provider = "local"
    agents.support.model = "main"
    agents.support.tools = ["quote"]
    tools.price = {{ type = "http", url = "https://example.test/", send_identity = false }}
    {QUOTE_WORKFLOW}"""
    parse_settings(valid)
    with pytest.raises(SettingsError, match=error):
        parse_settings(valid.replace(old, new))
