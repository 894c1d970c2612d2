"""The Telegram Bot API, through python-telegram-bot. Imported only when a bot is configured."""

import asyncio
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, BinaryIO, Self

import httpx
from telegram import Bot, LinkPreviewOptions
from telegram.error import (
    BadRequest,
    ChatMigrated,
    Conflict,
    Forbidden,
    InvalidToken,
    RetryAfter,
    TelegramError,
)
from telegram.request import HTTPXRequest

from vaiven.core.channels import Attachment
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.channels import TelegramSettings
from vaiven.engine.delivery.dispatcher import get_backoff_seconds
from vaiven.engine.delivery.inbox import Inbox
from vaiven.environment import read_secret
from vaiven.http_client import build_httpx_options
from vaiven.retry import run_with_retries
from vaiven.surfaces.channels import markup
from vaiven.surfaces.channels.base import OutgoingFile, build_app_error, check_size, save_response
from vaiven.surfaces.channels.telegram.updates import Peer, UpdateParser, derive_webhook_secret

logger = logging.getLogger(__name__)

_MAX_DOWNLOAD_BYTES = 20 * 2**20
_MAX_UPLOAD_BYTES = 50 * 10**6
_POLL_TIMEOUT_SECONDS = 25
_REQUEST_TIMEOUT_SECONDS = 30
_UPDATE_TYPES = ["message", "edited_message"]
# A preview makes Telegram fetch the first link, which prompt injection in a file could choose.
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)

_TOKEN_PATTERN = re.compile(r"bot\d+(?::|%3A)[\w-]+")


def _redact_token(record: logging.LogRecord) -> bool:
    """Redact the bot token, which is part of every URL that the libraries may log."""
    if _TOKEN_PATTERN.search(message := record.getMessage()):
        record.msg, record.args = _TOKEN_PATTERN.sub("botTOKEN", message), ()
    return True


for _logger_name in ("httpx", "telegram.Bot", "telegram.request.BaseRequest"):
    logging.getLogger(_logger_name).addFilter(_redact_token)


class TelegramClient:
    image_capabilities = ModelCapabilities(
        frozenset({"jpeg", "png", "webp"}), max_image_bytes=10**7
    )
    requires_8_bit_rgb = False
    typing_interval_seconds = 4.0

    def __init__(self, settings: TelegramSettings) -> None:
        """Create the HTTP clients. Loading the certificates blocks."""
        self._settings, self._token = settings, read_secret(settings.token_env)
        options = build_httpx_options(settings.api_url)
        self._download_client = httpx.AsyncClient(timeout=_REQUEST_TIMEOUT_SECONDS, **options)
        self._request = HTTPXRequest(
            connection_pool_size=64,
            read_timeout=_REQUEST_TIMEOUT_SECONDS,
            write_timeout=_REQUEST_TIMEOUT_SECONDS,
            connect_timeout=_REQUEST_TIMEOUT_SECONDS,
            pool_timeout=_REQUEST_TIMEOUT_SECONDS,
            media_write_timeout=120,
            httpx_kwargs=options,
        )
        base_url = settings.api_url.rstrip("/")
        self._bot = Bot(
            self._token, f"{base_url}/bot", f"{base_url}/file/bot", self._request, self._request
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(self._request.shutdown(), self._download_client.aclose())

    async def create_update_parser(self) -> UpdateParser:
        with self._translate_errors():
            bot = await self._bot.get_me()
        return UpdateParser(self._settings, Peer(bot.id, username=bot.username or ""))

    async def _log_privacy_mode(self) -> None:
        with self._translate_errors():
            bot = await self._bot.get_me()
        if bot.can_join_groups is not False and not bot.can_read_all_group_messages:
            allow = self._settings.allow
            expects_groups = allow == "everyone" or any(entry.startswith("-") for entry in allow)
            logger.log(
                logging.WARNING if expects_groups else logging.INFO,
                "Telegram bot @%s is in privacy mode, so it gets no plain mentions in groups. "
                "Disable it with /setprivacy in @BotFather and add the bot to each group again, "
                "or make the bot an administrator.",
                bot.username,
            )

    async def receive_updates(self, inbox: Inbox, public_url: str | None) -> None:
        await self._log_privacy_mode()
        webhook_path = f"/channels/{inbox.channel}"
        if self._settings.receive == "polling":
            await self._poll_updates(inbox, webhook_path)
        else:
            with self._translate_errors():
                await self._bot.set_webhook(
                    str(public_url).rstrip("/") + webhook_path,
                    allowed_updates=_UPDATE_TYPES,
                    secret_token=derive_webhook_secret(self._settings),
                )

    async def _poll_updates(self, inbox: Inbox, webhook_path: str) -> None:
        """Long-poll forever. A higher offset acknowledges earlier updates, so store them first."""
        parser, offset = await self.create_update_parser(), 0

        async def store_batch() -> int:
            with self._translate_errors():
                batch = await self._fetch_updates(offset, webhook_path)
            await inbox.enqueue_messages(parser.parse_updates(batch))
            return max((int(update["update_id"]) + 1 for update in batch), default=0)

        def get_delay(error: Refused | ServiceError, failure_count: int) -> float:
            logger.error("Telegram polling failed, and will be retried: %s", error)
            return error.retry_after or get_backoff_seconds(failure_count, max_seconds=30)

        error_types: tuple[type[Refused | ServiceError], ...] = (Refused, ServiceError)
        while True:
            offset = await run_with_retries(store_batch, error_types, get_delay)

    async def _fetch_updates(self, offset: int, webhook_path: str) -> list[dict[str, Any]]:
        # As plain JSON: one update that the library cannot parse would block all the rest.
        update_types = json.dumps(_UPDATE_TYPES, separators=(",", ":"))
        query = f"offset={offset}&timeout={_POLL_TIMEOUT_SECONDS}&allowed_updates={update_types}"
        try:
            batch: Any = await self._request.post(
                f"{self._bot.base_url}/getUpdates?{query}",
                read_timeout=_POLL_TIMEOUT_SECONDS + _REQUEST_TIMEOUT_SECONDS,
            )
        except Conflict:
            if not (await self._bot.get_webhook_info()).url.endswith(webhook_path):
                raise
            await self._bot.delete_webhook()  # Left from when `receive` was "webhook".
            return []
        return list(batch)

    async def send_text(self, chat_id: str, chunk: markup.TextChunk) -> None:
        send_options = _build_send_options(chat_id, link_preview_options=_NO_PREVIEW)
        with self._translate_errors():
            try:
                await self._bot.send_message(text=chunk.markup, parse_mode="HTML", **send_options)
            except BadRequest:
                await self._bot.send_message(text=chunk.plain_text, **send_options)

    async def send_file(self, chat_id: str, file: OutgoingFile) -> None:
        if file.size > _MAX_UPLOAD_BYTES:
            raise build_app_error("Telegram takes files of up to 50 MB")
        bot, send_options = self._bot, _build_send_options(chat_id, filename=file.name)
        with self._translate_errors():
            try:
                if file.is_voice:
                    await bot.send_voice(voice=file.content, **send_options)
                elif file.format.type == "image":
                    await bot.send_photo(photo=file.content, **send_options)
                elif file.format.name == "mp4":
                    await bot.send_video(video=file.content, **send_options)
                elif file.format.name in ("mp3", "m4a"):
                    await bot.send_audio(audio=file.content, **send_options)
                else:
                    await bot.send_document(document=file.content, **send_options)
            except BadRequest:  # Such as a photo that is too narrow, or voice notes switched off.
                await bot.send_document(document=file.content, **send_options)

    async def show_typing(self, chat_id: str, message_id: str) -> None:
        with self._translate_errors():
            await self._bot.send_chat_action(action="typing", **_build_send_options(chat_id))

    async def download_attachment(
        self, attachment: Attachment, output_file: BinaryIO, max_bytes: int
    ) -> None:
        check_size(attachment.size, _MAX_DOWNLOAD_BYTES)
        with self._translate_errors():
            url = (await self._bot.get_file(attachment.id)).file_path
            async with self._download_client.stream("GET", url or "") as response:
                await save_response(response, output_file, max_bytes)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except RetryAfter as error:
            retry_after: Any = error.retry_after
            seconds = (
                retry_after.total_seconds() if isinstance(retry_after, timedelta) else retry_after
            )
            raise build_app_error("Telegram's rate limit was reached", True, seconds) from None
        except (TelegramError, httpx.HTTPError) as error:
            is_permanent = isinstance(error, BadRequest | Forbidden | ChatMigrated)
            detail = f"{type(error).__name__}: {error}".replace(self._token.split(":")[-1], "TOKEN")
            # The SDK classifies a proxy's error page by status, with the parse error as the cause.
            if isinstance(error.__cause__, TelegramError):
                is_permanent, detail = False, "something other than Telegram answered"
            elif isinstance(error, InvalidToken):
                detail = f"Telegram rejects the token in {self._settings.token_env}"
            raise build_app_error(detail, retryable=not is_permanent) from None


def _build_send_options(chat_id: str, **extra_options: object) -> dict[str, Any]:
    chat_id, _, topic_id = chat_id.partition(":")
    return {
        "chat_id": int(chat_id),
        "message_thread_id": int(topic_id) if topic_id else None,
        **extra_options,
    }
