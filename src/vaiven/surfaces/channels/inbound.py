"""Converts a channel's inbox entries to conversation messages, in order within each chat."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from vaiven.attachments.storage import sanitize_file_name
from vaiven.core.channels import Attachment, Batch, Destination, InboundMessage
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.formats import FORMATS
from vaiven.core.parts import Audio, FilePart, Message, Notice
from vaiven.core.quotas import Quota, build_daily_request_quota, build_daily_upload_quota
from vaiven.core.size_limits import report_type_limit
from vaiven.engine.admission import SendOptions
from vaiven.engine.conversation import Conversation
from vaiven.engine.delivery.dispatcher import get_backoff_seconds
from vaiven.retry import run_with_retries
from vaiven.surfaces.channels.adapter import Channel
from vaiven.surfaces.channels.base import check_size, format_reply_quote
from vaiven.surfaces.channels.localization import localize_notice
from vaiven.surfaces.channels.markup import TextChunk, split_markdown, split_plain_text
from vaiven.surfaces.channels.outbound import ReplyAddress, ReplySender
from vaiven.tasks import log_failure

_MAX_DOWNLOAD_ATTEMPTS = 4
_MAX_RETRY_AFTER_SECONDS = 60
_MISSING_FILE_NOTE = re.compile(r'^\[You have not been given the file ".*"\.\]$', re.MULTILINE)
_UNKNOWN_EDIT_NOTE = (
    "[The user edited a message, but the app did not deliver the new text. Ask what changed.]"
)


class InboxProcessor:
    def __init__(self, channel: Channel, sender: ReplySender) -> None:
        self.engine, self.agent, self.adapter = channel.engine, channel.agent, channel.adapter
        self.client, self.inbox, self.sender = channel.client, channel.inbox, sender

    async def handle_message(self, message: InboundMessage) -> None:
        if sent_id := message.undelivered_id:
            await self._call_client(
                partial(self.sender.replace_undelivered_file, message.chat, sent_id)
            )
        elif message.edited_id is not None:
            await self._handle_edit(message)
        else:
            await self._handle_new_message(message)

    async def _handle_edit(self, edit: InboundMessage) -> None:
        """Apply `edit` if its message's turn is still open, and otherwise ignore it."""
        if not (conversation_id := await self.inbox.get_chat_conversation(edit.chat)):
            return
        conversation = await self.engine.conversation(conversation_id)
        state = conversation.record.state
        if edit.edited_id:
            original = await self.inbox.find_user_message(conversation.id, edit.edited_id)
            if original and state.is_open(original.turn):
                await self._edit_text(conversation, original, edit)
                await self._send_replaced_file(conversation, original, edit)
        elif state.turns:
            await self._forward_message(conversation, replace(edit, text=_UNKNOWN_EDIT_NOTE))

    async def _edit_text(
        self, conversation: Conversation, original: Message, edit: InboundMessage
    ) -> None:
        text, _ = await self._add_quotation(conversation, edit)
        text = "\n".join([*_MISSING_FILE_NOTE.findall(original.text), text]).strip()
        try:
            await _retry_when_throttled(
                partial(conversation.edit, original.id, text, self._build_quotas(edit))
            )
        except Refused as error:
            if error.code in ("retry_unsafe", "turn_ended"):
                correction = f"[Correction of an earlier message]\n{text}"
                await self._send_or_notify(conversation, replace(edit, text=correction))
            else:
                await self._send_notice(conversation, edit, Notice(error.code, error.message))

    async def _send_replaced_file(
        self, conversation: Conversation, original: Message, edit: InboundMessage
    ) -> None:
        """Send the files of `edit` whose content changed, which the app does not report."""
        original_ids = {part.id for part in original.files}
        uploads = [
            await self._upload_or_notify(conversation, edit, attachment, reuse=True)
            for attachment in edit.attachments
            if original_ids and attachment.purpose != "voice"
        ]
        if files := [file for file in uploads if file and file.id not in original_ids]:
            text = f"[This file replaces the one in an earlier message]\n{edit.text}".strip()
            await self._send_or_notify(
                conversation, replace(edit, id=f"{edit.id} file", text=text), files
            )

    async def _handle_new_message(self, message: InboundMessage) -> None:
        conversation = await self._get_or_create_conversation(message)
        greeting = conversation.agent.settings.page.greeting
        if message.command == "start" and greeting:
            await self._send_chunks(message.chat, split_markdown(greeting, self.adapter.dialect))
        elif message.command or message.unsupported:
            notice = Notice("new" if message.command else "unsupported", "")
            await self._send_notice(conversation, message, notice)
        else:
            await self._forward_message(conversation, message)

    async def _get_or_create_conversation(self, message: InboundMessage) -> Conversation:
        conversation_id = await self.inbox.get_chat_conversation(message.chat)
        if conversation_id:
            conversation = await self.engine.conversation(conversation_id)
            if not (message.command and conversation.record.state.opened):
                return conversation
            for _ in conversation.record.state.turns:  # They would reply into the new one.
                await conversation.stop()
        else:
            notice = self.engine.get_agent(self.agent).settings.page.privacy_notice
            await self._send_chunks(message.chat, split_markdown(notice, self.adapter.dialect))
        # A group's conversation has no single user, so its tools receive no identity.
        conversation = await self.engine.create_conversation(
            self.agent,
            user=None if message.shared else f"{self.adapter.identity_prefix}{message.sender}",
            owner=f"{self.adapter.identity_prefix}{message.chat}",
            source=self.adapter.kind,
        )
        await self.inbox.set_chat_conversation(
            message.chat, conversation.id, _encode_address(message)
        )
        return conversation

    async def _forward_message(self, conversation: Conversation, message: InboundMessage) -> None:
        text, quoted_file = await self._add_quotation(conversation, message)
        files, voice = [], None
        for attachment in message.attachments:
            if not (file := await self._upload_or_notify(conversation, message, attachment)):
                text = _add_missing_file_note(text, attachment.name)
            elif attachment.purpose == "voice" and voice is None:
                voice = file
            else:
                files.append(file)
        if message.attachments and not (files or voice or message.text):
            return
        if quoted_source := quoted_file or message.quoted_attachment:
            with suppress(Refused):
                file = await self._upload_quoted_file(conversation, message, quoted_source)
                await self._send_message(
                    conversation, replace(message, text=text), [file, *files], voice
                )
                return
            text = _add_missing_file_note(text, quoted_source.name)
        await self._send_or_notify(conversation, replace(message, text=text), files, voice)

    async def _add_quotation(
        self, conversation: Conversation, message: InboundMessage
    ) -> tuple[str, FilePart | None]:
        """Return `message.text` below the message that it replies to, and that message's file."""
        if not message.quoting:
            return message.text, None
        text, file = await self.inbox.find_content(conversation.id, message.quoting)
        quotation = format_reply_quote(text or (file.name if file else ""))
        # A reply's speech only repeats its text.
        is_speech = isinstance(file, Audio) and file.purpose == "speech"
        return f"{quotation}\n{message.text}".strip(), None if is_speech else file

    async def _upload_quoted_file(
        self, conversation: Conversation, message: InboundMessage, source: FilePart | Attachment
    ) -> FilePart:
        """Upload a copy, because a prompt shows each file once, in the turn that first had it."""
        if isinstance(source, Attachment):
            upload = partial(self._upload_attachment, conversation, message, source, reuse=False)
        else:
            path = await conversation.get_file_path(source.id)
            upload = partial(conversation.upload, path, source.name, "attachment", read_now=False)
        return await _retry_when_throttled(upload)

    async def _upload_or_notify(
        self,
        conversation: Conversation,
        message: InboundMessage,
        attachment: Attachment,
        reuse: bool = False,
    ) -> FilePart | None:
        try:
            return await _retry_when_throttled(
                partial(self._upload_attachment, conversation, message, attachment, reuse)
            )
        except Refused as error:
            await self._send_notice(conversation, message, Notice(error.code, error.message))
            return None

    async def _send_or_notify(
        self,
        conversation: Conversation,
        message: InboundMessage,
        files: Sequence[FilePart] = (),
        voice: FilePart | None = None,
    ) -> None:
        try:
            await self._send_message(conversation, message, files, voice)
        except Refused as error:
            await self._send_notice(conversation, message, Notice(error.code, error.message))

    async def _send_message(
        self,
        conversation: Conversation,
        message: InboundMessage,
        files: Sequence[FilePart],
        voice: FilePart | None = None,
    ) -> None:
        """Send to the engine. Files beyond `max_attachments` go first, as messages of one batch."""
        if len(files) > (max_count := conversation.agent.settings.input.max_attachments):
            message = replace(message, batch=message.batch or Batch(message.id))
            first = replace(message, id=f"{message.id} more", text="", expects_more=True)
            await self._send_message(conversation, first, files[:-max_count])

        async def send() -> None:
            pending_messages = await self.inbox.list_pending_messages(message.chat)
            options = SendOptions(
                from_messaging_app=True,
                # Messages already in the inbox, as after downtime, are certain to follow.
                expects_more=message.expects_more or len(pending_messages) > 1,
                quotas=self._build_quotas(message),
                deliver_to=Destination(self.inbox.channel, _encode_address(message)),
                batch=message.batch,
            )
            await conversation.send(
                message.text, files=files[-max_count:], voice=voice, id=message.id, options=options
            )

        await _retry_when_throttled(send)

    def _build_quotas(self, message: InboundMessage) -> list[Quota]:
        settings = self.engine.get_agent(self.agent).settings
        if getattr(settings.channels, self.adapter.kind).allow != "everyone":
            return []
        access, limit_message = settings.access, "This agent has reached its limit for now."
        return [
            Quota(
                f"{self.inbox.channel} {message.sender}",
                access.visitor_per_minute,
                60,
                limit_message,
            ),
            build_daily_request_quota(self.agent, access.anonymous_per_day, limit_message),
        ]

    async def _upload_attachment(
        self,
        conversation: Conversation,
        message: InboundMessage,
        attachment: Attachment,
        reuse: bool,
    ) -> FilePart:
        input_policy, quotas = (
            await conversation.agent.get_input_policy(),
            self._build_quotas(message),
        )
        if attachment.purpose == "voice":  # Reject disabled input before downloading it.
            input_policy.check_file(attachment.name, FORMATS["ogg"], attachment.size, "voice")
        input_policy.check_uploads()
        max_megabytes = conversation.agent.settings.access.anonymous_mb_per_day
        with (
            report_type_limit(input_policy, attachment.name),
            conversation.create_temporary_file() as file,
        ):
            check_size(attachment.size, input_policy.max_upload_bytes)
            async with self.engine.limiter.reserve_quotas(quotas):
                await self._download_attachment(attachment, file, input_policy.max_upload_bytes)
                size_quota = build_daily_upload_quota(self.agent, max_megabytes, file.tell())
                file.seek(0)
                async with self.engine.limiter.reserve_quotas([size_quota] if quotas else []):
                    # Deferring extraction keeps the message within the merge window.
                    return await conversation.upload(
                        file, attachment.name, attachment.purpose, reuse, read_now=False
                    )

    async def _download_attachment(
        self, attachment: Attachment, file: BinaryIO, max_bytes: int
    ) -> None:
        async def download() -> None:
            file.seek(0)
            file.truncate()
            await self.client.download_attachment(attachment, file, max_bytes)

        def get_delay(error: ServiceError, failure_count: int) -> float | None:
            log_failure(f"{self.inbox.channel} could not download a file", error)
            if error.retryable and failure_count < _MAX_DOWNLOAD_ATTEMPTS:
                return error.retry_after or get_backoff_seconds(failure_count)
            return None

        try:
            await run_with_retries(download, ServiceError, get_delay)
        except ServiceError:
            raise Refused(
                "read_failed", "The file could not be downloaded. Please send it again."
            ) from None

    async def _send_notice(
        self, conversation: Conversation, message: InboundMessage, notice: Notice
    ) -> None:
        text = await localize_notice(notice, conversation, message.language, message.text)
        await self._send_chunks(message.chat, split_plain_text(text, self.adapter.dialect))

    async def _send_chunks(self, chat_id: str, text_chunks: list[TextChunk]) -> None:
        for chunk in text_chunks:
            await self._call_client(partial(self.client.send_text, chat_id, chunk))

    async def _call_client(self, send: Callable[[], Awaitable[object]]) -> None:
        """Call `send`. A retryable error propagates, so the message stays in the inbox."""
        try:
            await run_with_retries(send, ServiceError, lambda error, _: error.retry_after)
        except ServiceError as error:
            if error.retryable:
                raise
            log_failure(f"{self.inbox.channel} could not send a notice", error)


async def _retry_when_throttled[T](operation: Callable[[], Awaitable[T]]) -> T:
    """Retry `operation` after a short `retry_after`, because an app cannot be asked to."""

    def get_delay(error: Refused, _: int) -> float | None:
        return (
            error.retry_after if 0 < (error.retry_after or 0) <= _MAX_RETRY_AFTER_SECONDS else None
        )

    return await run_with_retries(operation, Refused, get_delay)


def _encode_address(message: InboundMessage) -> str:
    return msgspec.json.encode(ReplyAddress(message.chat, message.id, message.language)).decode()


def _add_missing_file_note(text: str, name: str) -> str:
    return f'[You have not been given the file "{sanitize_file_name(name)}".]\n{text}'
