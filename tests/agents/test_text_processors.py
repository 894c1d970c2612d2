"""The processors that a reply's text passes through."""

import pytest

from tests.agents.helpers import collect_events, send_and_wait
from vaiven.core.errors import ServiceError
from vaiven.core.events import TextDelta
from vaiven.engine import reply_task
from vaiven.output import text_processors
from vaiven.output.text_processors import TextProcessor, build_text_processors


class WordMask(TextProcessor):
    def __init__(self, word, replacement):
        self.word, self.replacement = word, replacement

    def feed(self, text):
        head, separator, self.held_text = (self.held_text + text).rpartition(" ")
        return (head + separator).replace(self.word, self.replacement)

    def flush(self):
        return super().flush().replace(self.word, self.replacement)


@pytest.fixture(autouse=True)
def add_masks(monkeypatch):
    monkeypatch.setattr(
        reply_task,
        "build_text_processors",
        lambda: [*build_text_processors(), WordMask("Condor", "bird"), WordMask("bird", "***")],
    )


def build_agent(*chunks, error=None):
    async def generate_reply(turn):
        for chunk in chunks:
            yield chunk
        if error:
            raise error

    return generate_reply


def join_deltas(events):
    return "".join(event.text for event in events if isinstance(event, TextDelta))


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [(("A Con", "\0", "d\0or or a Con", "dor"), "A *** or a ***"), (("Con", "dor"), "***")],
)
async def test_processors_run_in_order_and_flush(start_conversation, chunks, expected):
    chat = await start_conversation(function=build_agent(*chunks))
    assert join_deltas(await collect_events(chat)) == expected
    reply = await send_and_wait(chat)
    assert (reply.status, reply.text) == ("completed", expected)


async def test_a_failed_reply_does_not_publish_held_text(start_conversation):
    error = ServiceError("agent_failed", "It failed.")
    chat = await start_conversation(function=build_agent("A Cond", error=error))
    events = await collect_events(chat)
    assert events[-1].code == "agent_failed"
    assert "Cond" not in join_deltas(events)


async def test_the_length_limit_fails_the_reply(start_conversation, monkeypatch):
    monkeypatch.setattr(text_processors, "MAX_REPLY_CHARACTERS", 10)
    chat = await start_conversation(function=build_agent(*["word "] * 4))
    assert (await collect_events(chat))[-1].code == "reply_too_long"
