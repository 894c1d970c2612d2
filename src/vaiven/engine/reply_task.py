"""Runs one attempt and stores its result."""

import asyncio
from dataclasses import dataclass

from vaiven import metrics
from vaiven.agents.agent import Agent
from vaiven.agents.attempt import AttemptContext
from vaiven.agents.reply_writer import ReplyWriter, TurnProgress
from vaiven.core import turns
from vaiven.core.errors import Refused, ServiceError, StaleAttemptError
from vaiven.core.parts import Notice, Text, is_voice
from vaiven.core.records import ConversationRecord
from vaiven.core.trace import ReplyTrace
from vaiven.engine.services import Services
from vaiven.output.reply_speech import ReplySpeech
from vaiven.output.text_processors import build_text_processors
from vaiven.prompts import history
from vaiven.store.reply_lifecycle import (
    ReplyResult,
    commit_turn_event,
)
from vaiven.store.store import retry_on_storage_error
from vaiven.tasks import log_failure

UNEXPECTED_FAILURE = Notice("agent_failed", "The agent ran into a problem.")
_SHORT_HISTORY_TURNS = 20


@dataclass
class ReplyTask:
    services: Services
    conversation: ConversationRecord
    turn: turns.TurnState
    progress: TurnProgress
    is_finishing: bool = False
    """The reply is being stored, so the task must not be cancelled before its speech ends."""
    _writer: ReplyWriter | None = None
    _speaker: ReplySpeech | None = None

    async def run(self) -> None:
        try:
            error = await self._generate_reply()
            speaker = None if error else self._speaker
            await self._store_reply(error, speaking=speaker is not None)
            if speaker:
                await speaker.store_audio(self.turn.attempt)
        finally:
            if self._speaker:
                self._speaker.cancel()

    async def _generate_reply(self) -> Notice | None:
        services = self.services
        try:
            agent = services.registry.get_agent(self.conversation.agent)
            self._writer = await retry_on_storage_error(lambda: self._create_writer(agent))
            await agent.generate_reply(self._writer)
            self._writer.flush_text()
        except StaleAttemptError:
            raise
        except Exception as error:
            log_failure(f"Turn {self.turn.number} of {self.conversation.id} failed", error)
            if isinstance(error, ServiceError) and self._writer:
                self._writer.trace.failure = error.detail
            if isinstance(error, ServiceError | Refused):
                return Notice(error.code, error.message)
            return UNEXPECTED_FAILURE
        if (hold_seconds := self.turn.hold_until - services.store.clock()) > 0:
            await asyncio.sleep(hold_seconds)
        return None

    async def _create_writer(self, agent: Agent) -> ReplyWriter:
        services, conversation = self.services, self.conversation
        database = services.store.database
        read = database.read
        if self.turn.number > _SHORT_HISTORY_TURNS:
            # A long history must not delay the acknowledgement or other users' streams.
            await database.wait_until_durable()
            read = database.scan
        turn_history = await read(
            history.load_history, conversation.id, self.turn.number, agent.makes_calls
        )
        context = AttemptContext(
            conversation,
            self.turn.number,
            self.turn.attempt,
            agent.settings,
            agent.limits,
            turn_history,
            services.create_attachment_resolver(agent),
            services.store.clock,
        )
        processors = build_text_processors()
        tts, language = agent.settings.output.tts, agent.settings.output.language
        if (
            tts
            and turn_history.allows_speech
            and (tts.when == "always" or _has_recording(turn_history.current))
        ):
            # Audio is not replayed, so subscribers must receive `reply.started` before it.
            await database.wait_until_durable()
            self._speaker = ReplySpeech(
                services.store,
                services.file_storage,
                agent.speech,
                tts,
                None if language == "auto" else language,
                conversation.id,
                context.turn,
                context.reply_id,
            )
            processors.append(self._speaker)
        return ReplyWriter(context, services.store, services.tasks, self.progress, processors)

    async def _store_reply(self, error: Notice | None, speaking: bool) -> None:
        store, writer = self.services.store, self._writer
        trace = writer.trace if writer else ReplyTrace(self.progress.requests)
        trace.seconds = store.clock() - self.turn.last_arrival
        if writer and writer.first_text_at:
            trace.first_text_seconds = seconds = writer.first_text_at - self.turn.last_arrival
            metrics.FIRST_TOKEN_LATENCY.labels(self.conversation.agent).observe(seconds)
        result = ReplyResult(writer.text if writer else "", error or UNEXPECTED_FAILURE, trace)
        finished_event = turns.AttemptFinished(
            self.turn.number, self.turn.attempt, "failed" if error else "completed", speaking
        )
        self.is_finishing = True
        await commit_turn_event(store, self.conversation.id, finished_event, result)


def _has_recording(turn: history.HistoryTurn) -> bool:
    return any(
        (isinstance(part, Text) and part.recording) or is_voice(part)
        for message in turn.user_messages
        for part in message.parts
    )
