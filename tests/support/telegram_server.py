"""A fake Telegram Bot API on loopback that enforces the documented limits."""

import io
import itertools
import json
import re
import time
from contextlib import suppress
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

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

TOKEN = "424242:SECRET-bot_token"
BOT = {"id": 424242, "is_bot": True, "first_name": "Shop", "username": "shop_bot"}

_TAGS = {"message", "b", "i", "u", "s", "a", "code", "pre", "blockquote"}
_FILE_FIELDS = ("photo", "voice", "audio", "video", "document")


class TelegramApiError(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


class FakeTelegramServer(FakeChannelServer):
    kind = "telegram"
    user_address, other_user_address = "1001", "2002"

    def __init__(self):
        super().__init__()
        self.proxy_statuses = []
        """Statuses of the error pages that a simulated proxy returns to the next sends."""
        self.environment = {"BOT_TOKEN": TOKEN}
        self.webhook = {}
        self.rejects_markup = False
        self.privacy_mode = False
        """Telegram's default: in groups, the bot gets only commands and replies to itself."""
        self.messages = []
        """The messages that the user has sent."""
        self.conflicts = 0
        self.active_poll = None
        """Identifies the pending `getUpdates` request, if there is one."""
        self._pending, self._redeliveries = [], []
        self._ids = itertools.count(1)
        self._allowed_updates = []

    def build_toml(self, allow='"everyone"', receive="polling"):
        return (
            f'channels.telegram = {{ token_env = "BOT_TOKEN", allow = {allow}, '
            f'receive = "{receive}", api_url = "{self.url}" }}\n'
        )

    def build_routes(self):
        return [
            web.post("/bot{token}/{method}", self._handle_request),
            web.get("/file/bot{token}/{id}", self._handle_download),
        ]

    async def send_text(self, text, **fields):
        await self.send_message(text=text, **fields)

    async def send_photo(self, content, caption=None, **fields):
        sizes = [self.create_file(b"a thumbnail", width=90), self.create_file(content, width=480)]
        await self.send_message(photo=sizes, **({"caption": caption} if caption else {}), **fields)

    async def send_album(self, contents, caption):
        for index, content in enumerate(contents):
            await self.send_photo(content, None if index else caption, media_group_id="77")

    async def send_voice(self, content, **fields):
        await self.send_message(voice=self.create_file(content, duration=2), **fields)

    async def send_video(self, content, caption):
        await self.send_message(video=self.create_file(content), caption=caption)

    async def send_document(self, content, name, caption=None, **fields):
        fields |= {"caption": caption} if caption else {}
        await self.send_message(document=self.create_file(content, file_name=name), **fields)

    async def send_paste(self, text):
        """Send `text` split as Telegram Desktop does: at a newline past half of the limit."""
        while len(text) > 4096:
            end = max(text.rfind("\n", 2048, 4096), 0) or 4096
            await self.send_text(text[:end])
            text = text[end:].lstrip("\n")
        await self.send_text(text)

    async def edit_message(self, original, text, **changes):
        field = "text" if "text" in original else "caption"
        changes |= {field: text, "edit_date": int(time.time())}
        await self.deliver_update(edited_message=original | changes)

    async def send_reply(self, original, text):
        await self.send_text(text, reply_to_message=original)

    async def send_quote(self, sent_message, text):
        quoted = {"message_id": int(sent_message.id), "date": 1, "from": BOT}
        if sent_message.kind == "image":
            quoted["photo"] = [self.create_file(sent_message.file, width=480)]
        else:
            quoted["text"] = sent_message.text
        chat = {"id": int(sent_message.chat), "type": "private"}
        await self.send_text(text, reply_to_message=quoted | {"chat": chat})

    async def send_forward(self, text):
        await self.send_text(
            text, forward_origin={"type": "hidden_user", "sender_user_name": "Bea"}
        )

    async def send_location(self, latitude, longitude):
        await self.send_message(location={"latitude": latitude, "longitude": longitude})

    async def send_unsupported(self):
        await self.send_message(story={"id": 1})

    async def react_and_edit(self):
        await self.deliver_update(message_reaction={"message_id": 1, "new_reaction": []})
        await self.deliver_update(edited_message=self.build_message(text="edited"))

    def create_file(self, content, **fields):
        return {"file_id": self.store_file(content), "file_size": len(content), **fields}

    async def send_message(self, **fields):
        self.messages.append(message := self.build_message(**fields))
        is_reply_to_bot = message.get("reply_to_message", {}).get("from") == BOT
        is_for_bot = is_reply_to_bot or re.match(r"/\w+@shop_bot\b", message.get("text", ""))
        if message["chat"]["type"] == "private" or is_for_bot or not self.privacy_mode:
            await self.deliver_update(message=message)

    def build_message(self, sender=user_address, language="en", **fields):
        user = {"id": int(sender), "is_bot": False, "first_name": "Ana", "language_code": language}
        envelope = {"message_id": next(self._ids), "date": int(time.time())}
        envelope |= {"from": user | {"username": f"Ana{sender}"}}
        return envelope | {"chat": {"id": int(sender), "type": "private"}} | fields

    async def deliver_update(self, **content):
        update = {"update_id": next(self._ids), **content}
        if self._allowed_updates and content.keys().isdisjoint(self._allowed_updates):
            return
        if not self.webhook:
            self._pending.append(update)
            return
        headers = {"x-telegram-bot-api-secret-token": self.webhook["secret_token"]}
        url = self.site_url + urlsplit(self.webhook["url"]).path
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as client:
            for _ in range(1 + self.duplicates_updates):
                (await client.post(url, json=update, headers=headers)).raise_for_status()

    async def wait_until_ready(self):
        await wait_until(lambda: self.active_poll)

    async def wait_until_acknowledged(self):
        """Wait until every update has been confirmed."""
        await wait_until(lambda: not self._pending and not self._redeliveries)

    async def _handle_request(self, request):
        parameters = {**request.query, **await request.post()}
        method = request.match_info["method"]
        if method == "sendMessage" and self.proxy_statuses:
            page = f"<h1>Blocked</h1> {quote(request.path)}"
            return web.Response(status=self.proxy_statuses.pop(), text=page)
        try:
            if request.match_info["token"] != TOKEN:
                raise TelegramApiError(401, "Unauthorized")
            result = await self._dispatch_method(method, parameters)
        except TelegramApiError as error:
            return web.json_response(error.body, status=error.status)
        return web.json_response({"ok": True, "result": result})

    async def _dispatch_method(self, method, parameters):
        if "allowed_updates" in parameters:
            self._allowed_updates = json.loads(parameters["allowed_updates"])
        match method:
            case "getMe":
                reads_groups = not self.privacy_mode
                return BOT | {"can_join_groups": True, "can_read_all_group_messages": reads_groups}
            case "getUpdates":
                return await self._get_updates(
                    int(parameters["offset"]), int(parameters["timeout"])
                )
            case "getWebhookInfo":
                info = {"has_custom_certificate": False, "pending_update_count": 0}
                return info | {"url": self.webhook.get("url", "")}
            case "setWebhook":
                self._check_rule(
                    parameters["url"].startswith("https://"), "an HTTPS URL must be provided"
                )
                self._check_rule(
                    re.fullmatch(r"[\w-]{1,256}", parameters["secret_token"]), "bad secret"
                )
                self.webhook = parameters
            case "deleteWebhook":
                self.webhook = {}
            case "getFile":
                if (file_id := parameters["file_id"]) not in self.files:
                    raise TelegramApiError(400, "Bad Request: invalid file_id")
                self._check_rule(len(self.files[file_id]) <= 20 * 2**20, "file is too big")
                return {"file_id": file_id, "file_unique_id": "u", "file_path": file_id}
            case "sendChatAction":
                self.typing_indicators.append((parameters["chat_id"], parameters["action"]))
            case _:
                return await self._handle_send(method, parameters)
        return True

    async def _get_updates(self, offset, timeout_seconds):
        if self.webhook:
            raise TelegramApiError(
                409, "Conflict: can't use getUpdates method while webhook is active"
            )
        self.active_poll = poll = object()
        self._pending = [update for update in self._pending if update["update_id"] >= offset]
        try:
            with suppress(TimeoutError):
                await wait_until(
                    lambda: self._pending or self._redeliveries or self.active_poll is not poll,
                    timeout_seconds,
                )
            if self.active_poll is not poll:
                self.conflicts += 1
                raise TelegramApiError(409, "Conflict: terminated by other getUpdates request")
        finally:
            if self.active_poll is poll:
                self.active_poll = None
        new_updates = self._pending[:100]
        batch, self._redeliveries = (
            [*self._redeliveries, *new_updates],
            new_updates if self.duplicates_updates else [],
        )
        return batch

    async def _handle_download(self, request):
        if request.match_info["token"] != TOKEN or self.is_down:
            self.failure_count += 1
            return web.Response(status=502 if self.is_down else 404)
        return web.Response(body=self.files[request.match_info["id"]])

    async def _handle_send(self, method, parameters):
        self.request_bodies.append(
            json.dumps({k: getattr(v, "filename", v) for k, v in parameters.items()})
        )
        chat = ":".join(
            parameters[key] for key in ("chat_id", "message_thread_id") if key in parameters
        )
        if self.is_down:
            self.failure_count += 1
            raise TelegramApiError(502, "Bad Gateway")
        message = (
            self._parse_text_message(chat, parameters)
            if method == "sendMessage"
            else self._parse_upload(chat, parameters)
        )
        if self.is_rate_limited(chat):
            raise TelegramApiError(429, "Too Many Requests: retry after 1", retry_after=1)
        message.id = str(next(self._ids))
        self.sent_messages.append(message)
        await self.response_allowed.wait()
        chat_info = {"id": int(parameters["chat_id"]), "type": "private"}
        return {"message_id": int(message.id), "date": int(time.time()), "chat": chat_info}

    def _parse_text_message(self, chat, parameters):
        text = markup = parameters["text"]
        if parameters.get("parse_mode") == "HTML":
            if self.rejects_markup:
                raise TelegramApiError(400, "Bad Request: can't parse entities")
            text = self._parse_html(markup)
        self._check_rule(text.strip(), "message text is empty")
        self._check_rule(get_utf16_length(text) <= 4096, "message is too long")
        return SentMessage(chat, "text", text, markup)

    def _parse_html(self, markup):
        try:
            root = ElementTree.fromstring(f"<message>{markup}</message>")
        except ElementTree.ParseError as error:
            self._check_rule(False, f"can't parse entities: {error}")
        self._check_rule({element.tag for element in root.iter()} <= _TAGS, "unsupported start tag")
        self._check_rule(root.find(".//blockquote//blockquote") is None, "nested blockquote")
        entity_count = len(root.findall(".//*")) - len(root.findall(".//pre/code"))
        # Telegram reports no error: it drops the excess entities, including their link URLs.
        self._check_rule(entity_count <= 100, "more than 100 entities")
        return "".join(root.itertext())

    def _parse_upload(self, chat, parameters):
        [field] = [name for name in _FILE_FIELDS if name in parameters]
        with parameters[field].file as file:
            content = file.read()
        self._check_rule(
            len(content) <= (10 if field == "photo" else 50) * 10**6, "file is too big"
        )
        self._check_rule(field != "voice" or is_mono_ogg_opus(content), "voice is not Ogg Opus")
        if field == "photo":
            dimensions = Image.open(io.BytesIO(content)).size
            if sum(dimensions) > 10_000 or max(dimensions) > 20 * min(dimensions):
                raise TelegramApiError(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
        kind = "image" if field == "photo" else field
        return SentMessage(chat, kind, file=content, name=parameters[field].filename)

    def _check_rule(self, condition, rule):
        if not condition:
            self.violations.append(rule)
            raise TelegramApiError(400, f"Bad Request: {rule}")
