"""Prompt contents and model selection."""

from datetime import UTC, datetime

import pytest
from openpyxl import Workbook

from tests.agents.helpers import call_tool, get_system_prompt, send_and_wait
from tests.support.internals import get_store
from tests.support.scripted import ScriptedModel
from vaiven import SettingsError
from vaiven.agents.trace import sum_token_usage
from vaiven.store import messages


async def test_the_date_is_that_of_the_agents_zone(start_conversation, model):
    chat = await start_conversation('timezone = "Pacific/Auckland"\noutput.language = "pt-BR"')
    get_store(chat).clock.now = datetime(2031, 3, 1, 20, tzinfo=UTC).timestamp()
    await send_and_wait(chat)
    assert "Sunday, 2031-03-02" in get_system_prompt(model)
    assert '"pt-BR"' in get_system_prompt(model)


async def test_variables_are_data_in_the_instructions(start_conversation, model):
    instructions = (
        "{{ user }} has {{ variables.plan }}; {{ variables.note }}; [{{ variables.items }}] "
        "{{ variables.city | default('nowhere') }} {#anchor}"
        "{{ variables.city.upper() }}{% if variables.age | int > 17 %}adult{% endif %}"
    )
    await send_and_wait(await start_conversation(f'instructions = "{instructions}"'))
    assert get_system_prompt(model).startswith(
        "íñigo has gold; {{ 7 * 7 }}\r\nñ; [] nowhere {#anchor}\n"
    )


async def test_knowledge_is_searched_when_it_does_not_fit(start_conversation, model, tmp_path):
    rows = [f"part {number},{number}" for number in range(5000)]
    rows[3111], rows[4222] = "derailleur,77.25", "kickstand,13.75"
    (prices := tmp_path / "prices.csv").write_text("\n".join(["name,price", *rows]))
    chat = await start_conversation(f"knowledge = ['{prices}']", capabilities="calls_tools = true")
    search = {"file": "prices.csv", "search": "kickstand"}
    result = await call_tool(
        chat, model, "read_attachment", search, text="How much is a derailleur?"
    )
    assert "77.25" in model.get_user_text(0)
    assert "13.75" not in str(model.requests[0])
    assert "13.75" in result


async def test_a_model_pages_through_a_shortened_attachment(start_conversation, model):
    chat = await start_conversation(capabilities="calls_tools = true")
    lines = "\n".join(f"Line {number} of the manual." for number in range(4000))
    attachment = await chat.upload(lines.encode(), "manual.txt")
    page = await call_tool(
        chat, model, "read_attachment", {"file": attachment.id, "part": 1}, files=[attachment]
    )
    assert page.startswith("Part 1 of ")
    assert "Line 0 of the manual.\nLine 1 of" in page
    assert "manual.txt" in await call_tool(chat, model, "read_attachment", {"file": "other.txt"})


async def test_a_fallback_takes_over_and_counts_in_the_intersection(start_conversation, model):
    async with ScriptedModel() as fallback:
        agent = 'fallback_model = "spare"\ninput.attachments = "llm"'
        extra_toml, capabilities = (
            fallback.build_toml("spare", 'accepts = ["image"]'),
            'accepts = ["image", "audio"]',
        )
        chat = await start_conversation(agent, extra_toml, capabilities=capabilities)
        assert (await chat.agent.get_input_policy()).types == ["image"]
        model.enqueue_reply(status=500, error="down")
        fallback.enqueue_reply("From the spare")
        assert (await send_and_wait(chat)).text == "From the spare"
        assert (await send_and_wait(chat)).text == "Hello there."
        assert len(fallback.requests) == 1


async def test_token_usage_covers_every_round_of_a_reply(start_conversation, model):
    chat = await start_conversation(look=lambda: "ok")

    async def get_token_usage():
        reply = await send_and_wait(chat)
        read = get_store(chat).database.read
        return sum_token_usage((await read(messages.get_reply_trace, chat.id, reply.id)).requests)

    one_round = await get_token_usage()
    model.enqueue_reply("One", "moment", calls=(("look", {}),))
    two_rounds = await get_token_usage()
    assert two_rounds.input_tokens == 2 * one_round.input_tokens > 0
    assert (one_round.output_tokens, two_rounds.output_tokens) == (3, 5)


async def test_edited_knowledge_is_read_again_and_a_broken_edit_is_not(
    start_conversation, model, tmp_path
):
    (prices := tmp_path / "prices.csv").write_text("part,price\nchain,24.90")
    chat = await start_conversation(f"knowledge = ['{prices}']")
    for edit in ("part,price\nchain,19.99", ""):
        prices.write_text(edit)
        await send_and_wait(chat)
        assert "19.99" in get_system_prompt(model)


async def test_knowledge_with_hidden_cells_is_refused(start_conversation, tmp_path):
    workbook = Workbook()
    for row in (("part", "cost"), ("chain", 9.13)):
        workbook.active.append(row)
    workbook.active.column_dimensions["B"].hidden = True
    workbook.save(prices := tmp_path / "prices.xlsx")
    with pytest.raises(SettingsError, match=r"knowledge: .*prices.xlsx: it has hidden"):
        await start_conversation(f"knowledge = ['{prices}']")


async def test_a_late_stream_still_gives_the_text_as_deltas(start_conversation):
    chat = await start_conversation()
    reply = await chat.reply(accepted := await chat.send("Hi"))
    assert [e.text async for e in chat.stream(accepted) if e.type == "text.delta"] == [reply.text]
