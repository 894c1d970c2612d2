"""A fake WhatsApp Cloud API on loopback that enforces the documented limits."""

import asyncio
import hmac
import io
import itertools
import json
import time

import httpx
from aiohttp import web
from PIL import Image

from tests.support.app_server import (
    FakeChannelServer,
    SentMessage,
    get_utf16_length,
    is_mono_ogg_opus,
)
from tests.support.server import wait_until

TOKEN, APP_SECRET, VERIFY_TOKEN = "EAAG-SECRET-token", "app-secret", "verify-me"
PHONE_NUMBER_ID = "5550001"
PATH = "/channels/support/whatsapp"

_OFFICE = "application/vnd.openxmlformats-officedocument"
_MEDIA = {
    "image": (5, {"image/jpeg", "image/png"}),
    "audio": (16, {"audio/aac", "audio/amr", "audio/mpeg", "audio/mp4", "audio/ogg"}),
    "video": (16, {"video/mp4", "video/3gpp"}),
    "document": (100, {"text/plain", "application/pdf", f"{_OFFICE}.wordprocessingml.document"}),
}


class WhatsAppApiError(Exception):
    def __init__(self, status, code, message):
        self.status, self.body = status, {"error": {"code": code, "message": message}}


def get_user_id(phone):
    return f"ES.{phone[::-1]}"


def is_8_bit_rgb(content):
    image = Image.open(io.BytesIO(content))
    return image.mode in ("RGB", "RGBA") and (image.format != "PNG" or content[24] == 8)


def build_signature_headers(body, secret=APP_SECRET):
    return {
        "x-hub-signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    }


def build_notification(number=PHONE_NUMBER_ID, **content):
    value = {"messaging_product": "whatsapp", "metadata": {"phone_number_id": number}, **content}
    entry = {"id": "1", "changes": [{"field": "messages", "value": value}]}
    return json.dumps({"object": "whatsapp_business_account", "entry": [entry]}).encode()


class FakeWhatsAppServer(FakeChannelServer):
    kind = "whatsapp"
    user_address, other_user_address = "34600111222", "34600999888"
    SECONDS_PER_MESSAGE = 6
    BURST_SIZE = 45

    def __init__(self):
        super().__init__()
        self.environment = {"WA_TOKEN": TOKEN, "WA_SECRET": APP_SECRET, "WA_VERIFY": VERIFY_TOKEN}
        self.messages = []
        """The messages that the user has sent."""
        self.failing_kinds = set()
        """Kinds of media that are accepted, and then reported as failed."""
        self.reports_failure_first = False
        """Whether the failure webhook arrives before the response to the send request."""
        self._ids = (f"wamid.{number}" for number in itertools.count(1))
        self._reports = []
        self._senders, self._incoming_ids, self._uploads = set(), set(), {}

    def build_toml(self, allow='"everyone"'):
        return (
            "channels.whatsapp = "
            f'{{ phone_number_id = "{PHONE_NUMBER_ID}", token_env = "WA_TOKEN", '
            'app_secret_env = "WA_SECRET", verify_token_env = "WA_VERIFY", '
            f'allow = {allow}, api_url = "{self.url}" }}\n'
        )

    def build_routes(self):
        version = r"/{version:v\d+\.\d+}"
        return [
            web.post(
                f"{version}/{PHONE_NUMBER_ID}/messages", self._require_token(self._handle_send)
            ),
            web.post(
                f"{version}/{PHONE_NUMBER_ID}/media", self._require_token(self._handle_upload)
            ),
            web.get(f"{version}/{{id}}", self._require_token(self._handle_media_info)),
            web.get("/download/{id}", self._require_token(self._handle_download)),
        ]

    async def send_text(self, text, **fields):
        await self.send_message("text", {"body": text}, **fields)

    async def send_photo(self, content, caption=None):
        await self._send_media("image", content, caption=caption)

    async def send_album(self, contents, caption):
        for index, content in enumerate(contents):
            await self.send_photo(content, None if index else caption)

    async def send_voice(self, content):
        await self._send_media("audio", content, voice=True)

    async def send_video(self, content, caption):
        await self._send_media("video", content, caption=caption)

    async def send_document(self, content, name, caption=None):
        await self._send_media("document", content, filename=name, caption=caption)

    async def edit_message(self, original, text):
        kind = original["type"]
        content = original[kind] | {"body" if kind == "text" else "caption": text}
        edited = {"type": kind, kind: content}
        await self.send_message("edit", {"original_message_id": original["id"], "message": edited})

    async def send_reply(self, original, text):
        await self.send_text(text, context={"from": original["from"], "id": original["id"]})

    async def send_quote(self, sent_message, text):
        await self.send_text(text, context={"from": PHONE_NUMBER_ID, "id": sent_message.id})

    async def send_forward(self, text):
        await self.send_text(text, context={"forwarded": True})

    async def send_location(self, latitude, longitude):
        await self.send_message("location", {"latitude": latitude, "longitude": longitude})

    async def send_unsupported(self):
        await self.send_message("unsupported", {"type": "poll"}, errors=[{"code": 131051}])

    async def react_and_edit(self):
        await self.send_message("reaction", {"message_id": "wamid.1", "emoji": "👍"})
        await self.send_message("unsupported", {"type": "edit"}, errors=[{"code": 131051}])
        await self.deliver_update(statuses=[{"id": "wamid.1", "status": "read"}])

    async def _send_media(self, kind, content, **fields):
        await self.send_message(
            kind, {"id": self.store_file(content)} | {k: v for k, v in fields.items() if v}
        )

    async def send_message(self, kind, content, sender=user_address, **fields):
        contact = {"wa_id": sender, "user_id": get_user_id(sender), "profile": {"name": "Ana"}}
        message = self.build_message(kind, content, sender) | fields
        self.messages.append(message)
        await self.deliver_update(contacts=[contact], messages=[message])

    def build_message(self, kind, content, sender=user_address):
        message = {"id": next(self._ids), "from": sender, "timestamp": str(int(time.time()))}
        self._senders |= {sender, get_user_id(sender)}
        self._incoming_ids.add(message["id"])
        return message | {"type": kind, kind: content}

    async def deliver_update(self, **content):
        body = build_notification(**content)
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as client:
            for _ in range(1 + self.duplicates_updates):
                response = await client.post(
                    self.site_url + PATH, content=body, headers=build_signature_headers(body)
                )
                response.raise_for_status()

    async def wait_until_ready(self):
        """Return at once: the webhook accepts requests as soon as the server is up."""

    async def wait_until_acknowledged(self):
        """Return at once: each update was acknowledged when it was posted."""

    def _require_token(self, handler):
        async def handle_request(request):
            try:
                self._check_rule(request.headers.get("authorization") == f"Bearer {TOKEN}", "token")
                return await handler(request)
            except WhatsAppApiError as error:
                return web.json_response(error.body, status=error.status)

        return handle_request

    async def _handle_media_info(self, request):
        if (file_id := request.match_info["id"]) not in self.files:
            raise WhatsAppApiError(400, 100, "Unsupported get request.")
        media_info = {"id": file_id, "file_size": len(self.files[file_id])}
        return web.json_response(media_info | {"url": f"{self.url}/download/{file_id}"})

    async def _handle_download(self, request):
        self._fail_if_down()
        return web.Response(body=self.files[request.match_info["id"]])

    async def _handle_upload(self, request):
        form = await request.post()
        with form["file"].file as file:
            file_id = self.store_file(file.read())
        self.request_bodies.append(form["file"].filename)
        self._check_rule(any(form["type"] in types for _, types in _MEDIA.values()), form["type"])
        self._uploads[file_id] = form["type"]
        return web.json_response({"id": file_id})

    async def _handle_send(self, request):
        self.request_bodies.append(await request.text())
        body = await request.json()
        self._check_rule(body["messaging_product"] == "whatsapp", "messaging_product")
        if indicator := body.get("typing_indicator"):
            self._check_rule(
                body["message_id"] in self._incoming_ids, "typing for an unknown message"
            )
            self.typing_indicators.append((body["message_id"], indicator["type"]))
            return web.json_response({"success": True})
        self._fail_if_down()
        chat = body.get("to") or body["recipient"]
        self._check_rule(chat.isdecimal() == ("to" in body), "`to` is for phone numbers")
        self._check_rule(chat in self._senders, "outside the 24-hour window")
        message = self._parse_message(chat, body["type"], body[body["type"]])
        if self.is_rate_limited(chat):
            raise WhatsAppApiError(
                400, 131056, "(Business Account, Consumer Account) pair rate limit hit"
            )
        message.id = next(self._ids)
        if message.kind in self.failing_kinds or (
            message.kind == "image" and not is_8_bit_rgb(message.file)
        ):
            self._reports.append(asyncio.create_task(self._report_failure(message)))
            await asyncio.sleep(0.2 if self.reports_failure_first else 0)
        else:
            self.sent_messages.append(message)
        await self.response_allowed.wait()
        return web.json_response(
            {"messaging_product": "whatsapp", "messages": [{"id": message.id}]}
        )

    async def wait_for_failure_reports(self, count=1):
        await wait_until(lambda: len(self._reports) >= count)
        await asyncio.gather(*self._reports)

    async def _report_failure(self, message):
        await asyncio.sleep(0 if self.reports_failure_first else 0.2)
        errors = [{"code": 131053, "title": "Media upload error"}]
        await self.deliver_update(
            statuses=[{"id": message.id, "status": "failed", "errors": errors}]
        )

    def _parse_message(self, chat, kind, content):
        if kind == "text":
            text = content["body"]
            self._check_rule(text.strip() and get_utf16_length(text) <= 4096, "the body's length")
            return SentMessage(chat, kind, text, text)
        file, (megabytes, types) = self.files[content["id"]], _MEDIA[kind]
        self._check_rule(self._uploads[content["id"]] in types, f"the type of the {kind}")
        self._check_rule(len(file) <= megabytes * 10**6, f"the size of the {kind}")
        if content.get("voice"):
            self._check_rule(is_mono_ogg_opus(file), "a voice note is mono Ogg Opus")
            kind = "voice"
        return SentMessage(chat, kind, file=file, name=content.get("filename", ""))

    def _fail_if_down(self):
        if self.is_down:
            self.failure_count += 1
            raise WhatsAppApiError(500, 131000, "Something went wrong")

    def _check_rule(self, condition, rule):
        if not condition:
            self.violations.append(rule)
            raise WhatsAppApiError(400, 100, f"Invalid parameter: {rule}")
