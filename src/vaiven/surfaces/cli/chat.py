"""`vaiven chat`: a terminal client for an in-process engine."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.patch_stdout import patch_stdout

from vaiven.core import events
from vaiven.core.errors import Refused
from vaiven.core.parts import FilePart, Text, is_file
from vaiven.core.settings.root import Settings
from vaiven.core.settings.server import StorageSettings
from vaiven.engine.conversation import Conversation
from vaiven.engine.engine import Engine
from vaiven.surfaces.cli.logs import configure_logging
from vaiven.surfaces.cli.settings import get_settings_source, resolve_agent_name
from vaiven.surfaces.cli.terminal import strip_control_characters

_HELP = "/attach FILE, /voice FILE, /stop, /retry, /quit. You can type while the agent answers."
_DEMO_HINT = " To switch, run `vaiven init` and name another model under [models] in vaiven.toml."


def run_chat(
    config_path: Path | None, agent: str | None, data_directory: Path | None, files: Sequence[Path]
) -> None:
    configure_logging(level=logging.WARNING)
    with nullcontext(data_directory) if data_directory else TemporaryDirectory() as directory:
        engine = Engine(get_settings_source(config_path), directory)
        engine.settings = _build_terminal_settings(engine.settings)
        if not asyncio.run(
            _run_chat_loop(engine, resolve_agent_name(engine.settings, agent), files)
        ):
            sys.exit(1)


def _build_terminal_settings(settings: Settings) -> Settings:
    """Disable TTS, which a terminal cannot play, and shared storage, which would join a cluster."""
    agents = {
        name: agent.model_copy(update={"output": agent.output.model_copy(update={"tts": None})})
        for name, agent in settings.agents.items()
    }
    return settings.model_copy(update={"agents": agents, "storage": StorageSettings()})


async def _run_chat_loop(engine: Engine, agent: str, files: Sequence[Path]) -> bool:
    async with engine:
        terminal = _TerminalChat(await engine.create_conversation(agent, source="terminal"))
        for notice in engine.get_agent(agent).get_status_notices():
            terminal.print_note(notice.message + _DEMO_HINT * (notice.code == "demo_model"))
        for file in files:
            await terminal.handle_line(f"/attach {file}")
        if terminal.has_failed:
            return False
        with patch_stdout(raw=True) if terminal.is_interactive else nullcontext():
            engine.background_tasks.start(terminal.print_events())
            async for line in terminal.read_lines():
                if line.strip() == "/quit":
                    break
                await terminal.handle_line(line)
                if (
                    terminal.has_failed
                    and line.startswith("/attach")
                    and not terminal.is_interactive
                ):
                    return False  # The next line would refer to the missing file.
            await (
                terminal.conversation.stop()
                if terminal.is_interactive
                else terminal.wait_for_replies()
            )
    return terminal.is_interactive or not terminal.has_failed


@dataclass
class _TerminalChat:
    conversation: Conversation
    is_interactive: bool = field(default_factory=lambda: sys.stdin.isatty() and sys.stdout.isatty())
    """False in a pipe, where each line gets its own reply, printed when complete."""
    has_failed: bool = False
    _attachments: list[FilePart] = field(default_factory=list)
    _draft: str = ""
    """The streaming reply. It is drawn above the prompt, so that it can be erased if superseded."""
    _sent_turn: int = 0
    _ended_turn: int = 0
    _turn_ended: asyncio.Event = field(default_factory=asyncio.Event)
    _session: PromptSession[str] | None = None

    async def read_lines(self) -> AsyncIterator[str]:
        if not self.is_interactive:
            while line := await asyncio.to_thread(sys.stdin.readline):
                yield line.rstrip("\n")
                await self.wait_for_replies()
            return
        self.print_note(_HELP)
        self._session = PromptSession(self._build_prompt, erase_when_done=True)
        while True:
            try:
                line = await self._session.prompt_async()
            except EOFError, KeyboardInterrupt:
                return
            click.secho(f"> {line}", bold=True)
            yield line

    async def handle_line(self, line: str) -> None:
        conversation = self.conversation
        command, _, argument = line.strip().partition(" ")
        try:
            if command == "/attach":
                self._attachments.append(
                    await conversation.upload(_parse_path(argument), purpose="attachment")
                )
                self.print_note(
                    f"Attached {self._attachments[-1].name}; it goes with your next message."
                )
            elif command == "/stop":
                await conversation.stop()
            elif command == "/retry":
                self._ended_turn -= 1
                await conversation.retry()
            elif command == "/help":
                self.print_note(_HELP)
            elif command or self._attachments:
                voice = (
                    await conversation.upload(_parse_path(argument), purpose="voice")
                    if command == "/voice"
                    else None
                )
                sent_message = await conversation.send(
                    "" if voice else line, files=self._attachments, voice=voice
                )
                self._sent_turn, self._attachments = sent_message.turn, []
        except (Refused, OSError) as error:
            self._ended_turn += command == "/retry"
            if getattr(error, "code", "") == "too_many_files":
                self._attachments = []
            self.has_failed = True
            self.print_note(str(error))

    async def wait_for_replies(self) -> None:
        while self._ended_turn < self._sent_turn:
            self._turn_ended.clear()
            await self._turn_ended.wait()

    async def print_events(self) -> None:
        async for event in self.conversation.events():
            await self._print_event(event)
            if isinstance(event, events.TurnEnding):
                self._ended_turn = event.turn
                self._turn_ended.set()
            if self._session:
                self._session.app.invalidate()

    def print_note(self, text: str) -> None:
        click.secho(strip_control_characters(text), dim=True, err=not self.is_interactive)

    async def _print_event(self, event: events.Event) -> None:
        if isinstance(event, events.ReplyEnding):
            self._draft = ""
        match event:
            case events.TextDelta():
                self._draft += strip_control_characters(event.text)
            case events.ReplyCompleted() | events.ReplyStopped():
                click.echo(strip_control_characters(event.text) + "\n" * self.is_interactive)
            case events.ReplyFailed():
                self.has_failed = True
                self.print_note(f"{event.message} Type /retry to try again.")
            case events.NoticeGiven():
                self.print_note(event.message)
            case events.Transcribed() if event.text:
                self.print_note(f"You said: {event.text}")
            case events.ToolStatus() | events.WorkflowStatus():
                self.print_note(f"{event.label}: {event.state}")
            case events.PartAdded(part=Text(text)):
                click.echo(strip_control_characters(text))
            case events.PartAdded(part=part) if is_file(part):
                self.print_note(f"{part.name}: {await self.conversation.get_file_path(part.id)}")

    def _build_prompt(self) -> str:
        pending_indicator = "…" if self._ended_turn < self._sent_turn else ""
        return f"{preview}\n\n> " if (preview := self._draft or pending_indicator) else "> "


def _parse_path(text: str) -> Path:
    """Parse a path as a terminal pastes a dropped file: quoted, or with escaped spaces."""
    return Path(text.strip().strip("'\"").replace("\\ ", " ")).expanduser()
