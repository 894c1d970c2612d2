"""The operations on one conversation, shared by all surfaces and the Python API."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, Literal

from vaiven.agents.agent import Agent
from vaiven.agents.trace import sum_token_usage
from vaiven.attachments import jobs
from vaiven.core import turns
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.events import Event, ReplyFailed, TurnEnding, build_reply_id
from vaiven.core.input_policy import Purpose
from vaiven.core.parts import FilePart, Message, sanitize_text
from vaiven.core.quotas import Quota
from vaiven.core.records import END_CURSOR, ConversationRecord, FileRecord, MessageCursor
from vaiven.core.settings.root import Settings
from vaiven.engine import posting, uploads
from vaiven.engine.admission import IncomingMessage, SendOptions, admit_message
from vaiven.engine.editing import edit_message
from vaiven.engine.event_stream import EventSubscriber
from vaiven.engine.runner import Runner
from vaiven.engine.services import Services
from vaiven.models.base import Usage
from vaiven.output.visibility import is_visible
from vaiven.store import conversations, files, messages, statuses
from vaiven.store.database import Connection
from vaiven.store.quotas import charge_quotas
from vaiven.store.reply_lifecycle import (
    ReplyResult,
    apply_turn_event,
)
from vaiven.store.transaction import ConversationTransaction

_DEFAULT_OPTIONS = SendOptions()
_EXCLUSIVE_POLICY = turns.MergePolicy("single_turn")


@dataclass(frozen=True, slots=True)
class Accepted:
    id: str
    turn: int
    after: str
    """The event id from which a subscriber receives the rest of this turn."""


@dataclass(frozen=True, slots=True)
class MessagePage:
    messages: list[Message]
    before: MessageCursor | None
    """The cursor for the next, older page."""
    after: str
    """The event id to resume from. A running reply is replayed from its start."""


@dataclass(frozen=True, slots=True)
class Conversation:
    _services: Services
    _runner: Runner
    record: ConversationRecord
    """A snapshot from when the conversation was loaded."""
    is_unsaved: bool = False
    """The row is inserted with the first message. Load it again before sending another."""

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def agent(self) -> Agent:
        return self._services.registry.get_agent(self.record.agent)

    @property
    def settings(self) -> Settings:
        return self._services.registry.settings

    async def upload(
        self,
        source: str | Path | bytes | BinaryIO,
        name: str | None = None,
        purpose: Purpose | None = None,
        reuse: bool = False,
        read_now: bool = True,
    ) -> FilePart:
        """Store a file and start extracting its text. Pass the result to `send`.

        With `reuse`, a file that was already sent in this conversation is not stored again. Without
        `read_now`, extraction starts when it is sent, and a corrupt file becomes a notice.
        """
        if isinstance(source, str | Path):
            with Path(source).open("rb") as opened_file:
                return await self.upload(
                    opened_file, name or Path(source).name, purpose, reuse, read_now
                )
        stream = BytesIO(source) if isinstance(source, bytes) else source
        return await uploads.upload_file(
            self._services, self.record, stream, name or "", purpose, reuse, read_now
        )

    async def send(
        self,
        text: str = "",
        *,
        files: Sequence[str | FilePart] = (),
        voice: str | FilePart | None = None,
        id: str | None = None,
        options: SendOptions = _DEFAULT_OPTIONS,
    ) -> Accepted:
        """Store a message, and return once it is durable. Resending an `id` changes nothing."""
        agent = self.agent
        incoming = IncomingMessage(
            id and sanitize_text(id),
            sanitize_text(text),
            [_get_file_id(file) for file in files],
            None if voice is None else _get_file_id(voice),
            options,
        )
        merge_policy = _EXCLUSIVE_POLICY if options.exclusive else agent.merge_policy
        input_policy, overload_error = await agent.get_input_policy(), self._get_overload_error()

        def accept_message(transaction: ConversationTransaction) -> Accepted:
            return _get_acceptance(
                transaction,
                admit_message(transaction, incoming, input_policy, merge_policy, overload_error),
            )

        new_record = self.record if self.is_unsaved else None
        return await self._services.store.run_transaction(self.id, accept_message, new_record)

    async def post_message(
        self, text: str = "", *, files: Sequence[str | FilePart] = ()
    ) -> Message:
        """Store an assistant message after the newest turn, and deliver it. No model is called."""
        text, file_ids = sanitize_text(text), list(dict.fromkeys(map(_get_file_id, files)))
        (await self.agent.get_input_policy()).check_message(text, file_ids, False)
        file_records = [await self.get_file(file_id) for file_id in file_ids]
        edit = partial(posting.post_message, text, file_records)
        return await self._services.store.run_transaction(self.id, edit)

    async def edit(self, message_id: str, text: str, quotas: Sequence[Quota] = ()) -> Accepted:
        """Replace the text of a message whose turn is open, restarting any running reply."""
        input_policy = await self.agent.get_input_policy()

        def apply_edit(transaction: ConversationTransaction) -> Accepted:
            message = edit_message(
                transaction, sanitize_text(message_id), sanitize_text(text), input_policy, quotas
            )
            return _get_acceptance(transaction, message)

        return await self._services.store.run_transaction(self.id, apply_edit)

    async def events(self, after: str | None = None) -> AsyncGenerator[Event]:
        """Yield the events after the event id `after`, or from the start, and then live events."""
        async with aclosing(self.subscribe(after).iter_batches()) as batches:
            async for batch in batches:
                for _, event in batch:
                    yield event

    async def stream(self, sent: Accepted) -> AsyncGenerator[Event]:
        """Yield the events of the turn of `sent`, until it ends. All text arrives as deltas."""
        async with aclosing(self.subscribe(sent.after, append_only=True).iter_batches()) as batches:
            async for batch in batches:
                for _, event in batch:
                    if event.turn == sent.turn:
                        yield event
                        if isinstance(event, TurnEnding):
                            return
        raise Refused("closed", "The conversation was deleted, or the server is shutting down.")

    async def reply(self, sent: Accepted) -> Message:
        """Wait for the reply to `sent`. Raise `ServiceError` if it fails."""
        final_event = [event async for event in self.stream(sent) if isinstance(event, TurnEnding)][
            -1
        ]
        if isinstance(final_event, ReplyFailed):
            raise ServiceError(final_event.code, final_event.message)
        if message := await self._services.store.database.read(
            messages.find_message, self.id, "assistant", final_event.reply
        ):
            return message
        raise conversations.build_not_found_error()

    def subscribe(self, after: str | None = None, append_only: bool = False) -> EventSubscriber:
        return EventSubscriber(self._services, self.record, append_only).resume_from(after)

    async def messages(self, before: MessageCursor | None = None, limit: int = 100) -> MessagePage:
        def load_page(connection: Connection) -> MessagePage:
            # Read the event position first, so a concurrent event is repeated, never missed.
            if (record := conversations.find_conversation(connection, self.id)) is None:
                raise conversations.build_not_found_error()
            page_messages, next_cursor = messages.list_messages_before(
                connection, self.id, before or END_CURSOR, limit
            )
            return MessagePage(page_messages, next_cursor, _get_resume_event_id(record))

        message_page = await self._services.store.database.read(load_page)
        await self._services.store.database.wait_until_durable()
        return message_page

    async def list_messages(self, offset: int, limit: int) -> tuple[int, list[Message]]:
        """Return the total count and a page of messages, oldest first."""
        read = self._services.store.database.read
        return await read(messages.get_message_page, self.id, offset, limit)

    async def find_reply(self, turn: int) -> Message | None:
        reply = await self._services.store.database.read(messages.find_reply, self.id, turn)
        return reply.message if reply else None

    async def get_usage(self, reply_id: str) -> Usage:
        read = self._services.store.database.read
        return sum_token_usage((await read(messages.get_reply_summary, self.id, reply_id)).requests)

    async def list_statuses(self, page: Sequence[Message]) -> list[statuses.Status]:
        """Return the latest visible status of each call and step in the turns of `page`."""
        output = self.agent.settings.output
        if not page or not (output.show_tool_status or output.show_workflow_status):
            return []
        logged_statuses = await self._services.store.database.scan(
            statuses.list_statuses, self.id, page[0].turn, page[-1].turn
        )
        return [status for status in logged_statuses if is_visible(status, output)]

    async def get_file(self, file_id: str) -> FileRecord:
        file_records = await self._services.store.database.read(
            files.find_files, self.id, [sanitize_text(file_id)]
        )
        if file_id not in file_records:
            raise Refused("not_found", "There is no such file in this conversation.")
        return file_records[file_id]

    async def get_file_path(self, file_id: str) -> Path:
        return await self._services.file_storage.get_file_path(await self.get_file(file_id))

    def get_extraction_progress(self, file_id: str) -> float | None:
        """Return the fraction done, or None if this server is not extracting the file."""
        return self._services.extraction.get_progress(self.id, file_id)

    async def transcribe_recording(self, file_id: str) -> str:
        resolver = self._services.create_attachment_resolver(self.agent)
        extracted = await resolver.extract_text(
            self.record, await self.get_file(file_id), as_voice=True
        )
        return await asyncio.to_thread(jobs.load_text, extracted.source) if extracted.source else ""

    async def discard_upload(self, file_id: str) -> None:
        await self._services.discard_upload(await self.get_file(file_id))

    def create_temporary_file(self) -> BinaryIO:
        """Create a file in the data directory, to hold a download until its `upload`."""
        return TemporaryFile(dir=self._services.store.scratch_directory)

    async def stop(self, turn: int | None = None) -> None:
        """Stop the running turn, or only `turn`, keeping its text. Queued turns continue."""
        drafts = self._services.store.bus.drafts

        def stop_turn(transaction: ConversationTransaction) -> None:
            if turn and [
                turn_state.number for turn_state in transaction.record.state.turns[:1]
            ] != [turn]:
                return
            draft = drafts.get(self.id)
            draft_text = draft.text if draft and draft.number == transaction.record.draft else ""
            apply_turn_event(transaction, turns.StopRequested(), ReplyResult(draft_text))

        await self._services.store.run_transaction(self.id, stop_turn)

    def schedule_stop(self, turn: int) -> None:
        """Stop `turn` in the background, for a caller that is being cancelled."""

        async def stop_turn() -> None:
            with suppress(Refused):
                await self.stop(turn)

        if not self._runner.stopped:
            self._services.tasks.start(stop_turn())

    async def retry(self, quotas: Sequence[Quota] = ()) -> Accepted:
        """Run the newest turn again, if it failed."""
        overload_error = self._get_overload_error()

        def retry_turn(transaction: ConversationTransaction) -> Accepted:
            apply_turn_event(transaction, turns.RetryRequested())
            if overload_error:
                raise overload_error
            charge_quotas(transaction.connection, quotas, transaction.now)
            turn = transaction.record.state.turns[0]
            failed_turn = transaction.original.state.failed or turn
            failed_reply_id = build_reply_id(self.id, failed_turn.number, failed_turn.attempt)
            messages.delete_reply(transaction.connection, self.id, failed_reply_id)
            return Accepted(
                failed_reply_id, turn.number, _get_resume_event_id(transaction.original)
            )

        return await self._services.store.run_transaction(self.id, retry_turn)

    async def rate(self, reply: str, feedback: Literal["positive", "negative"] | None) -> None:
        set_feedback = partial(messages.update_message, feedback=feedback)
        if not await self._services.store.database.write(
            set_feedback, self.id, "assistant", sanitize_text(reply)
        ):
            raise Refused("not_found", "There is no such reply in this conversation.")

    async def delete(self) -> None:
        """Delete the conversation with its files, extracted text and synthesized speech."""
        self._services.extraction.cancel_extractions(self.id)
        await self._services.store.delete_conversation(self.id)

    def _get_overload_error(self) -> Refused | None:
        if self._services.draining:
            return Refused("overloaded", "The server is restarting.", retry_after=1)
        if len(self._runner) >= self.settings.limits.active_conversations:
            return Refused("overloaded", "The server is too busy just now.", retry_after=5)
        return None


def _get_acceptance(transaction: ConversationTransaction, message: Message) -> Accepted:
    if transaction.record.state.is_open(message.turn):
        return Accepted(message.id, message.turn, _get_resume_event_id(transaction.original))
    # The message was resent after its turn ended. Skip any failure that was since retried.
    stored_reply = messages.find_reply(transaction.connection, transaction.record.id, message.turn)
    return Accepted(
        message.id, message.turn, str(stored_reply.position - 1) if stored_reply else "0"
    )


def _get_file_id(file: str | FilePart) -> str:
    return sanitize_text(file) if isinstance(file, str) else file.id


def _get_resume_event_id(record: ConversationRecord) -> str:
    return str(record.draft - 1 if record.draft else record.last_event)
