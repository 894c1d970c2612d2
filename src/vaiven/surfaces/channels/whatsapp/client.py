"""The WhatsApp Cloud API, through pywa. Imported only when a number is configured."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any, BinaryIO, Self

import httpx
from pywa.errors import AuthorizationError, ThrottlingError, WhatsAppError
from pywa_async.client import WhatsApp as Client

from vaiven.core.channels import Attachment
from vaiven.core.model_capabilities import ModelCapabilities
from vaiven.core.settings.channels import WhatsAppSettings
from vaiven.engine.delivery.inbox import Inbox
from vaiven.environment import read_secret
from vaiven.http_client import build_httpx_options
from vaiven.surfaces.channels import markup
from vaiven.surfaces.channels.base import OutgoingFile, build_app_error, check_size, save_response

_RETRY_SECONDS_BY_CODE = {130429: 1.0, 131056: 6.0}
"""The rate limits per business number and per recipient."""
_RETRYABLE_CODES = (1, 2, 131000, 131016, 133004)
_MAX_MEDIA_BYTES = 16 * 10**6
_DOCUMENT_FORMATS = ("pdf", "doc", "docx", "xls", "xlsx", "ppt", "pptx", "text", "csv")


class WhatsAppClient:
    image_capabilities = ModelCapabilities(frozenset({"jpeg", "png"}), max_image_bytes=5 * 10**6)
    requires_8_bit_rgb = True
    typing_interval_seconds = 20.0

    def __init__(self, settings: WhatsAppSettings) -> None:
        """Create the HTTP client. Loading the certificates blocks."""
        self._phone_number_id = settings.phone_number_id
        self._session = httpx.AsyncClient(timeout=60, **build_httpx_options(settings.api_url))
        self._api = Client(
            self._phone_number_id, read_secret(settings.token_env), session=self._session
        ).api
        self._session.base_url = httpx.URL(
            settings.api_url.rstrip("/") + self._session.base_url.path
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.aclose()

    async def receive_updates(self, inbox: Inbox, public_url: str | None) -> None:
        """Do nothing: the webhook is registered in Meta's dashboard."""

    async def send_text(self, chat_id: str, chunk: markup.TextChunk) -> str:
        return await self._send_message(
            chat_id, "text", {"body": chunk.markup, "preview_url": False}
        )

    async def send_file(self, chat_id: str, file: OutgoingFile) -> str:
        message_type, media_type = _select_message_type(file)
        with _translate_errors():
            uploaded_media = await self._api.upload_media(
                self._phone_number_id, file.content, media_type, file.name
            )
        content: dict[str, Any] = {"id": uploaded_media["id"]}
        content |= {"voice": True} if file.is_voice else {}
        content |= {"filename": file.name} if message_type == "document" else {}
        return await self._send_message(chat_id, message_type, content)

    async def show_typing(self, chat_id: str, message_id: str) -> None:
        with _translate_errors():
            await self._api.set_indicator(self._phone_number_id, message_id, "text")

    async def download_attachment(
        self, attachment: Attachment, output_file: BinaryIO, max_bytes: int
    ) -> None:
        with _translate_errors():
            media_info = await self._api.get_media_url(attachment.id)
            check_size(int(media_info.get("file_size", 0)), max_bytes)
            async with self._api.stream_media_bytes(media_info["url"]) as response:
                await save_response(response, output_file, max_bytes)

    async def _send_message(self, chat_id: str, message_type: str, content: dict[str, Any]) -> str:
        phone, user_id = (chat_id, None) if chat_id.isdecimal() else (None, chat_id)
        with _translate_errors():
            response = await self._api.send_message(
                self._phone_number_id, phone, user_id, "individual", message_type, content
            )
        return str(response["messages"][0]["id"])


def _select_message_type(file: OutgoingFile) -> tuple[str, str]:
    file_format = file.format
    is_playable = file.is_voice or file_format.name in ("mp3", "m4a", "aac", "amr", "mp4")
    if file_format.type == "image" or (is_playable and file.size <= _MAX_MEDIA_BYTES):
        return file_format.type, file_format.media_type
    if file_format.name in _DOCUMENT_FORMATS:
        return "document", "text/plain" if file_format.name == "csv" else file_format.media_type
    raise build_app_error(
        f"WhatsApp does not carry {file_format.name} files of {file.size:,} bytes"
    )


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except WhatsAppError as error:
        status = error.status_code or 0
        is_retryable = (
            isinstance(error, ThrottlingError | AuthorizationError)
            or error.code in _RETRYABLE_CODES
            or bool(error.is_transient)
            or status == 429
            or status >= 500
        )
        detail = f"WhatsApp error {error.code}: {error.message[:200]}"
        raise build_app_error(
            detail, is_retryable, _RETRY_SECONDS_BY_CODE.get(error.code)
        ) from None
    except (httpx.HTTPError, JSONDecodeError) as error:
        raise build_app_error(f"WhatsApp did not answer: {type(error).__name__}", True) from None
