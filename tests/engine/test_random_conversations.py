"""The turn machine's invariants, checked through the real engine, database and model adapter."""

import asyncio
import random
import re
from contextlib import suppress

import msgspec
import pytest

from tests.support.internals import count_active_conversations
from tests.support.server import FakeClock, build_settings, get_reply_texts, wait_until
from tests.support.vendor_servers.server import Reply
from vaiven import Engine, Refused
from vaiven.settings_file import parse_settings


@pytest.mark.parametrize("seed", range(6))
async def test_no_superseded_draft_reaches_the_history_or_the_model(model, tmp_path, seed):
    rng, clock = random.Random(seed), FakeClock()
    settings = parse_settings(build_settings(model, capabilities="context_tokens = 100000"))

    def build_reply(request):
        word = f"draft{len(model.requests)} "
        if rng.random() < 0.15:
            return Reply((word,), then="end")
        return Reply((word, rng.choice([0, 0.005, 0.03]), "done"))

    model.respond = build_reply
    engine = await Engine(settings, tmp_path, clock=clock).__aenter__()
    chat, sent_ids = await engine.create_conversation("support"), []
    for number in range(50):
        operation = rng.choices(["send", "file", "stop", "retry", "restart"], [12, 1, 1, 1, 1])[0]
        clock.now += rng.choice([0, 1, 4.9, 5.1])
        with suppress(Refused):
            if operation in ("send", "file"):
                files = [await chat.upload(b"words", "a.txt")] if operation == "file" else []
                sent_ids.append((await chat.send(f"m{number}", files=files)).id)
            elif operation == "restart":
                await engine.close()
                engine = await Engine(settings, tmp_path, clock=clock).__aenter__()
                chat = await engine.conversation(chat.id)
            else:
                await getattr(chat, operation)()
        await asyncio.sleep(rng.choice([0, 0.003, 0.02]))
    await wait_until(lambda: count_active_conversations(engine) == 0)
    page, events = await chat.messages(limit=500), []
    async for batch in chat.subscribe().iter_batches():
        events += [msgspec.to_builtins(event) for _, event in batch]
        if batch[-1][0] == page.after:
            break
    await engine.close()

    assert [m.id for m in page.messages if m.role == "user"] == sent_ids
    replies = [m for m in page.messages if m.role == "assistant"]
    assert [m.turn for m in replies] == sorted({m.turn for m in page.messages})
    assert get_reply_texts(events) == [m.text for m in replies if m.text]
    stored_drafts = set(re.findall(r"draft\d+", " ".join(m.text for m in replies)))
    assert set(re.findall(r"draft\d+", str(model.requests))) <= stored_drafts
    assert len(stored_drafts) < len(model.requests), "some drafts must have been withdrawn"
