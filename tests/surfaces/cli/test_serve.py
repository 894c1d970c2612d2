"""The server as a subprocess: end-to-end use with real models, crashes and shutdown."""

import asyncio
import json
import signal
from base64 import b64decode
from contextlib import asynccontextmanager

import psutil
import pytest

from tests.speech.scoring import get_word_error_rate
from tests.support.process import ServerProcess
from tests.support.requirements import require_corpus
from tests.support.server import (
    ApiClient,
    build_settings,
    filter_events,
    get_reply_texts,
    get_status_and_code,
    wait_until,
)
from vaiven.speech.english.normalization import normalize_text

pytestmark = pytest.mark.slow

RECORDINGS = {
    "librispeech-251-137823-0002-chrome.webm": "part of your testing routine",
    "librispeech-3536-23268-0010-voicenote.ogg": "by another door",
    "ljspeech-LJ001-0004-safari.mp4": "the true printed book",
    "fleurs-en-004.ogg": "feathers and can fly",
    "fleurs-en-005.ogg": "infection control",
}


async def test_with_no_settings_a_burst_and_a_pdf_get_one_answer_and_voice_gets_speech(tmp_path):
    documents, speech = require_corpus("documents"), require_corpus("speech")
    async with ServerProcess(tmp_path) as server:
        async with open_visitor_client(server) as api:
            chat = await api.create_chat("assistant")
            pdf = await chat.upload(documents / "text.pdf")
            await chat.send("Hi.", files=[pdf])
            await chat.send("I have a question about this document.")
            events = await chat.send_and_wait("Who patented the typewriter in 1868?")

            (answer,) = get_reply_texts(events)
            assert {event["turn"] for event in events} == {1}
            assert len(filter_events("text.delta", events)) > 1
            assert "Sholes" in answer
            status = (await api.get("/api/agents/assistant")).json()["status"]
            assert "demo_model" in [notice["code"] for notice in status]

        # Synthesis is nondeterministic and ASR makes occasional errors, so use several replies.
        reply_texts, transcripts = [], []
        for name, expected_phrase in RECORDINGS.items():
            async with open_visitor_client(server) as api:
                chat = await api.create_chat("assistant")
                await chat.send(voice=await chat.upload(speech / name))
                events = await chat.read_events_until("audio.ended")

                assert expected_phrase in filter_events("transcript", events)[0]["text"]
                assert b64decode(filter_events("audio.delta", events)[0]["audio"]).startswith(
                    b"RIFF"
                )
                reply_texts += get_reply_texts(events)
                transcripts.append(
                    await transcribe_reply(api, filter_events("part", events)[0]["part"])
                )
        assert (
            get_word_error_rate(
                normalize_text(" ".join(reply_texts)), normalize_text(" ".join(transcripts))
            )
            < 0.2
        )
        children = psutil.Process(server.process.pid).children(recursive=True)
    await wait_until(lambda: not any(map(is_alive, children)))
    assert "typewriter" not in server.log.read_text()


@asynccontextmanager
async def open_visitor_client(server):
    async with ApiClient(server.url) as anonymous_client:
        token = (await anonymous_client.post("/api/agents/assistant/visitors")).json()["token"]
    async with ApiClient(server.url, token) as api:
        yield api


async def transcribe_reply(api, speech):
    chat = await api.create_chat("assistant")
    await chat.send(voice=await chat.upload((await api.get(speech["url"])).content, "reply.mp3"))
    transcript = (await chat.read_events_until("transcript"))[-1]
    await api.post(f"{chat.path}/stop")
    return transcript["text"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
async def server_and_chat(model, tmp_path):
    settings = build_settings(
        model, "input.merge_seconds = 0", server='metrics_token_env = "METRICS"'
    )
    (tmp_path / "vaiven.toml").write_text(settings.replace("drain_seconds = 0", ""))
    async with (
        ServerProcess(tmp_path, "--log-format", "json", environment={"METRICS": "m"}) as server,
        ApiClient(server.url, await server.create_key()) as api,
    ):
        yield server, await api.create_chat()


async def test_after_kill_9_every_acknowledged_message_gets_its_reply_once(server_and_chat, model):
    server, chat = server_and_chat
    model.enqueue_reply("The answer ", asyncio.Event())
    model.enqueue_reply("The answer ", "is one.")
    model.enqueue_reply("And two.")
    await chat.send("one")
    events = await chat.read_events_until("text.delta")
    await chat.send("two")
    server.kill()
    await server.start()
    events += await chat.read_events_until(turn=2)

    assert get_reply_texts(events) == ["The answer is one.", "And two."]
    assert len(set(chat.event_ids)) == len(chat.event_ids)
    assert [m["parts"][0]["text"] for m in await chat.messages()] == [
        "one",
        "The answer is one.",
        "two",
        "And two.",
    ]
    (log_line,) = [line for line in server.log.read_text().splitlines() if "Recovered" in line]
    assert json.loads(log_line)["level"] == "info"


async def test_a_stray_tasks_failure_is_logged_without_its_text(tmp_path):
    (tmp_path / "bot.py").write_text(
        "import asyncio\n"
        "async def note(text): raise ValueError(text)\n"
        "async def answer(turn): asyncio.create_task(note(turn.text)); return 'Noted'"
    )
    (tmp_path / "vaiven.toml").write_text('[agents.support]\nfunction = "bot.py:answer"')
    async with (
        ServerProcess(tmp_path) as server,
        ApiClient(server.url, await server.create_key()) as api,
    ):
        await (await api.create_chat()).send("My card is Visa")
        await wait_until(lambda: "ValueError" in server.log.read_text())
    assert "Visa" not in server.log.read_text()


async def test_a_turn_cut_off_by_three_crashes_fails(server_and_chat, model):
    server, chat = server_and_chat
    for _ in range(3):
        model.enqueue_reply("…", asyncio.Event())
    await chat.send("poison")
    for _ in range(3):
        await chat.read_events_until("text.delta")
        server.kill()
        await server.start()

    assert (await chat.read_events_until())[-1]["code"] == "interrupted"
    assert get_reply_texts(await chat.send_and_wait("next")) == ["Hello there."]


async def test_sigterm_finishes_running_replies_and_refuses_new_ones(server_and_chat, model):
    server, chat = server_and_chat
    other, release = await chat.api.create_chat(), asyncio.Event()
    model.enqueue_reply("Almost ", release, "done.")
    await chat.send("one")
    events = await chat.read_events_until("text.delta")
    events_task = asyncio.create_task(chat.read_events_until())
    server.process.send_signal(signal.SIGTERM)
    while (await chat.api.get("/ready")).is_success:
        await asyncio.sleep(0.02)

    assert (await chat.api.get("/health")).is_success
    assert get_status_and_code(await other.post("two")) == (503, "overloaded")
    release.set()
    assert get_reply_texts(events + await events_task) == ["Almost done."]
    await wait_until(lambda: server.process.poll() is not None)
    assert "Traceback" not in server.log.read_text()


async def test_metrics_need_their_own_token(server_and_chat):
    _, chat = server_and_chat
    await chat.send_and_wait("Hi")
    assert (await chat.api.get("/metrics")).status_code == 401
    metrics = (await chat.api.get("/metrics", headers={"authorization": "Bearer m"})).text
    assert 'vaiven_replies_total{agent="support",outcome="completed"} 1.0' in metrics
    assert 'vaiven_first_token_seconds_count{agent="support"} 1.0' in metrics
