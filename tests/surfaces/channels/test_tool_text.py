"""An app gets all of a reply's text, except the sentences that name a hidden tool."""

import pytest

from tests.surfaces.channels.helpers import TTS_SETTINGS, only_channel, wait_for_deliveries
from vaiven.speech import codec

CODE = '''
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

def lookup():
    """Look the customer up."""
    return "40"

async def with_status(turn):
    async with turn.status("Checking"):
        yield "Your balance is 40. "
    yield "Anything else?"

async def stream(messages, info):
    if len(messages) == 1:
        yield "I will call crm_lookup. Your balance is 40."
        yield {0: DeltaToolCall("crm_lookup", "{}")}
    else:
        yield "Anything else?"

pydantic_agent = Agent(FunctionModel(stream_function=stream))
pydantic_agent.tool_plain(name="crm_lookup")(lookup)
'''


@pytest.fixture
def connect_with_tool(start_channel, tmp_path):
    (tmp_path / "crm.py").write_text(CODE)

    def start(name, agent=""):
        tool = f'[tools.{name}]\ntype = "python"\nfunction = "crm.py:lookup"'
        return start_channel(f'{agent}\ntools = ["{name}"]', extra_toml=tool)

    return start


async def test_the_answer_before_a_call_is_delivered(connect_with_tool, app, model):
    site = await connect_with_tool("stock")
    model.enqueue_reply("The bell is in stock at 40.", calls=(("stock", {}),))
    model.enqueue_reply("Anything else?")
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["The bell is in stock at 40.\n\nAnything else?"]


@pytest.mark.parametrize(
    ("function", "separator"), [("with_status", " "), ("pydantic_agent", "\n\n")]
)
async def test_a_custom_agents_text_is_delivered(start_server, app, tmp_path, function, separator):
    (tmp_path / "crm.py").write_text(CODE)
    settings = f'[agents.support]\nfunction = "crm.py:{function}"\n{app.build_toml()}'
    site = await start_server(settings=settings)
    app.site_url = site.url
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == [f"Your balance is 40.{separator}Anything else?"]


@only_channel("telegram")
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("crm_lookup", "It is 4.5. I used `crm_lookup` for it! Bye.", "It is 4.5. Bye."),
        ("crm_lookup", "1. Call CRM\\_lookup.\n2. Pay 40.", "2. Pay 40."),
        ("crm_lookup", "余额是40。我调用了crm_lookup工具。好吗？", "余额是40。好吗？"),
        ("crm_lookup", "crm_lookup says 40.", "… says 40."),
        ("crm_lookup", "Ask for crm_lookups.", "Ask for crm_lookups."),
        ("getBalance", "Calling getBalance. It is 40.", "It is 40."),
        ("get-balance", "Calling get-balance. It is 40.", "It is 40."),
        ("check-in", "Your check-in is at 3. Bye.", "Your check-in is at 3. Bye."),
    ],
)
async def test_a_sentence_that_names_a_hidden_tool_is_withheld(
    connect_with_tool, app, model, name, text, expected
):
    site = await connect_with_tool(name)
    model.enqueue_reply(text)
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == [expected]


async def test_a_shown_tool_may_be_named(connect_with_tool, app, model):
    site = await connect_with_tool("crm_lookup", "output.show_tool_status = true")
    model.enqueue_reply("I used crm_lookup. It is 40.")
    await app.send_text("Hi")
    assert await wait_for_deliveries(site, app) == ["I used crm_lookup. It is 40."]


async def test_a_withheld_sentence_is_not_spoken(connect_with_tool, app, model):
    site = await connect_with_tool("crm_lookup", TTS_SETTINGS)
    app.burst_size = 10
    model.enqueue_reply("Here.")
    await app.send_text("Hi")
    await wait_for_deliveries(site, app)
    model.enqueue_reply("Let me look in crm_lookup. " * 5, calls=(("crm_lookup", {}),))
    model.enqueue_reply("Here.")
    await app.send_text("Again")
    assert await wait_for_deliveries(site, app) == ["Here.", "voice"] * 2
    expected_size, size = (
        len(codec.decode_clip(app.sent_messages[index].file).pcm) for index in (1, 3)
    )
    assert size == pytest.approx(expected_size, rel=0.3)
