"""Drivers that exercise each visitor-facing surface and record all of its output.

To add one, write a function under `@register_surface(covers=...)`. It starts a server with
`harness.start_server`, sends each of `QUESTIONS` to the agent `support` (the first is answered with
`ANSWER`, the second fails), and passes all output to `harness.record_output`: live, replayed,
stored, errors and headers. A `Routes` that no visitor can reach goes in `OPERATOR_ONLY` or `STATIC`
instead.
"""

import asyncio
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.support.server import TURN_END_EVENTS
from vaiven import ServiceError
from vaiven.surfaces.console import CONSOLE_ROUTES
from vaiven.surfaces.native.health import API

QUESTIONS = ("Is it in stock?", "Now fail.")
ANSWER = "We have three"

OPERATOR_ONLY = [*CONSOLE_ROUTES]
"""`Routes` that need the operator's own credentials."""
STATIC = []
"""`Routes` whose responses do not depend on any conversation."""


@dataclass
class SurfaceHarness:
    start: Callable
    build_settings: Callable
    directory: Path
    outputs: list = field(default_factory=list)

    async def start_server(self, agent="", *, server="", extra_toml=""):
        """Start an `InProcessServer`. Arguments are TOML: agent keys, `[server]` keys, tables."""
        return await self.start(settings=self.build_settings(agent, server, extra_toml))

    def record_output(self, *values):
        """Record bytes, text, fully read `httpx` responses, or the `repr` of any other object."""
        for value in values:
            if isinstance(value, httpx.Response):
                self.record_output(value.headers.raw, value.content)
            elif isinstance(value, bytes):
                self.outputs.append(value.decode(errors="replace"))
            else:
                self.outputs.append(value if isinstance(value, str) else repr(value))


@dataclass(frozen=True)
class Surface:
    exercise: Callable
    covers: tuple
    shows_status: bool
    """Whether the surface can display a status label."""


SURFACES = {}


def register_surface(covers=(), shows_status=True):
    def decorator(exercise):
        SURFACES[exercise.__name__.removeprefix("exercise_")] = Surface(
            exercise, tuple(covers), shows_status
        )
        return exercise

    return decorator


async def read_raw_events(api, path, turn_count):
    """Return the raw event stream from its start until `turn_count` turns have ended."""
    stream_text = ""
    async with api.stream("GET", f"{path}/events") as stream:
        async for text in stream.aiter_text():
            stream_text += text
            ended_count = sum(
                stream_text.count(f'"type":"{event_type}"') for event_type in TURN_END_EVENTS
            )
            if ended_count >= turn_count and stream_text.endswith("\n\n"):
                return f"{stream.headers.raw}\n{stream_text}"
    raise AssertionError(f"the stream ended after {stream_text}")


@register_surface(covers=API)
async def exercise_native_api(harness):
    api = await (await harness.start_server()).create_visitor_client(user="ana")
    chat = await api.create_chat()
    live_task = asyncio.create_task(read_raw_events(api, chat.path, len(QUESTIONS)))
    for question in QUESTIONS:
        harness.record_output(await chat.post(question), await chat.read_events_until())
    harness.record_output(await live_task, retry_response := await api.post(f"{chat.path}/retry"))
    harness.record_output(
        await read_raw_events(api, chat.path, len(QUESTIONS) + retry_response.is_success)
    )
    agent_path = "/api/agents/support"
    for path in (f"{chat.path}/messages", agent_path, f"{agent_path}/conversations"):
        harness.record_output((await api.get(path)).raise_for_status())
    for path in ("/health", "/ready", "/openapi.json"):
        harness.record_output(await api.get(path))


@register_surface()
async def exercise_python_api(harness):
    conversation = await (await harness.start_server()).engine.create_conversation("support")
    for question in QUESTIONS:
        accepted = await conversation.send(question)
        harness.record_output(accepted, [event async for event in conversation.stream(accepted)])
        harness.record_output([event async for event in conversation.stream(accepted)])
        try:
            harness.record_output(await conversation.reply(accepted))
        except ServiceError as error:
            harness.record_output(error)
    harness.record_output(await conversation.messages())


@register_surface()
async def exercise_terminal(harness):
    (path := harness.directory / "vaiven.toml").write_text(harness.build_settings("", "", ""))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    command = (sys.executable, "-m", "vaiven", "chat", "--config", path)
    process = await asyncio.create_subprocess_exec(*command, **pipes)
    stdout, stderr = await process.communicate("\n".join(QUESTIONS).encode())
    # Standard error also carries the operator's log, which may name a tool or a step.
    status_lines = re.findall(
        r"^(?:.*: (?:running|done|failed)|.*/retry.*)$", stderr.decode(), re.M
    )
    harness.record_output(stdout, *status_lines)
