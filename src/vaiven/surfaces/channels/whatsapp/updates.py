"""Parses WhatsApp webhook bodies into inbound messages, ignoring reactions and receipts."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from vaiven.core.channels import Attachment, Batch, InboundMessage
from vaiven.core.parts import sanitize_text
from vaiven.core.settings.channels import WhatsAppSettings
from vaiven.surfaces.channels.base import format_placeholder, format_quote

logger = logging.getLogger(__name__)

type Json = dict[str, Any]

_IGNORED_TYPES = ("reaction", "system", "revoke", "request_welcome")
_DEFAULT_FILE_NAMES = {
    "image": "photo.jpg",
    "audio": "audio",
    "video": "video.mp4",
    "document": "document",
}


def iter_change_values(body: Json, settings: WhatsAppSettings) -> Iterator[Json]:
    """Yield this number's changes. A Meta app sends those of all its numbers to one URL."""
    for entry in body.get("entry", ()):
        for change in entry.get("changes", ()):
            value = change.get("value", {})
            phone_number_id = value.get("metadata", {}).get("phone_number_id")
            if change.get("field") == "messages" and phone_number_id == settings.phone_number_id:
                yield value


def parse_failures(value: Json) -> list[tuple[str, str]]:
    """Return the id and cause of each message that WhatsApp accepted but could not deliver."""
    return [
        (status["id"], f"{error.get('code')} {error.get('title')}")
        for status in value.get("statuses", ())
        if status.get("status") == "failed"
        for error in (status.get("errors") or [{}])[:1]
    ]


def parse_messages(value: Json, settings: WhatsAppSettings) -> list[InboundMessage]:
    inbound_messages = []
    for message in value.get("messages", ()):
        phone, user_id = message.get("from"), _get_user_id(message, value.get("contacts", ()))
        message_type = (message.get("unsupported") or message).get("type")
        if message_type in _IGNORED_TYPES or message.get("group_id") or not (user_id or phone):
            continue
        if _is_allowed(settings, user_id, phone):
            convert = _convert_edit if message_type == "edit" else _convert_message
            inbound_messages.append(convert(message, str(user_id or phone)))
        else:
            logger.info("WhatsApp user %s is not in `allow`", user_id or "with no id")
    return inbound_messages


def _get_user_id(message: Json, contacts: Sequence[Json]) -> str | None:
    """Return the sender's id, or None if ambiguous: `contacts` may list several users."""
    phone = message.get("from") or None
    matching_ids = [
        contact.get("user_id") for contact in contacts if (contact.get("wa_id") or None) == phone
    ]
    user_id: str | None = message.get("from_user_id") or (
        matching_ids[0] if len(matching_ids) == 1 else None
    )
    return user_id


def _is_allowed(settings: WhatsAppSettings, *names: str | None) -> bool:
    if settings.allow == "everyone":
        return True
    return any(name in names for entry in settings.allow if (name := re.sub(r"[-+() ]", "", entry)))


def _convert_edit(message: Json, sender: str) -> InboundMessage:
    """Convert an edit. Most numbers get it as an unsupported message, without text or id."""
    edit = message.get("edit") or {}
    inbound = _convert_message(message | edit.get("message", {}) | {"id": message["id"]}, sender)
    # Only a caption can be edited, never its file.
    return replace(inbound, attachments=(), edited_id=edit.get("original_message_id", ""))


def _convert_message(message: Json, sender: str) -> InboundMessage:
    message_type, context = message.get("type", ""), message.get("context") or {}
    content = message.get(message_type) or {}
    is_forwarded = bool(context.get("forwarded") or context.get("frequently_forwarded"))
    attachment, own_text = None, _get_message_text(message_type, content)
    if message_type in _DEFAULT_FILE_NAMES and content.get("voice") and not is_forwarded:
        attachment = Attachment(content["id"], "voice.ogg", "voice")
    elif message_type in _DEFAULT_FILE_NAMES:
        attachment = Attachment(
            content["id"],
            sanitize_text(content.get("filename") or _DEFAULT_FILE_NAMES[message_type]),
        )
    lacks_caption = attachment is not None and attachment.purpose != "voice" and not own_text
    lines = [*_describe_subject(message), own_text]
    batch = None
    if is_forwarded:
        lines, batch = [format_quote("Forwarded from someone else", own_text)], Batch("forward")
    elif attachment and attachment.purpose != "voice":
        batch = Batch("files")  # WhatsApp does not say which files were sent together.
    text = "\n".join(filter(None, lines))
    return InboundMessage(
        id=message["id"],
        chat=sender,
        sender=sender,
        sent_at=float(message["timestamp"]),
        text=sanitize_text(text),
        attachments=(attachment,) if attachment else (),
        command="new" if own_text.strip().lower() == "/new" and not is_forwarded else None,
        unsupported=not (own_text or attachment),
        expects_more=lacks_caption or is_forwarded,
        quoting=None if context.get("referred_product") else context.get("id"),
        batch=batch,
    )


def _describe_subject(message: Json) -> Iterator[str]:
    if product := (message.get("context") or {}).get("referred_product"):
        catalog = f"catalog {product.get('catalog_id')}"
        yield format_placeholder("About product", product.get("product_retailer_id"), catalog)
    if referral := message.get("referral"):
        fields = filter(None, map(referral.get, ("headline", "body", "source_url")))
        yield format_quote(
            f"In response to the {referral.get('source_type') or 'ad'}", "\n".join(fields)
        )


def _get_message_text(message_type: str, content: Any) -> str:
    match message_type:
        case "location":
            fields = map(content.get, ("name", "address", "latitude", "longitude"))
            return format_placeholder("Location", *fields)
        case "contacts":
            return "\n".join(map(_describe_contact, content))
        case "sticker":
            return format_placeholder("Sticker")
        case "order":
            return _describe_cart(content)
        case "interactive" if content.get("type") == "nfm_reply":
            return _describe_form(content["nfm_reply"].get("response_json", ""))
        case "interactive":
            return str(content.get(content.get("type"), {}).get("title", ""))
        case "text" | "button":
            return str(content.get("body") or content.get("text") or "")
    return str(content.get("caption") or "") if message_type in _DEFAULT_FILE_NAMES else ""


def _describe_cart(order: Json) -> str:
    items = (
        f"{item.get('quantity')} × product {item.get('product_retailer_id')} "
        f"at {item.get('item_price')} {item.get('currency')}"
        for item in order.get("product_items", ())
    )
    cart = format_quote(f"Cart: catalog {order.get('catalog_id')}", "\n".join(items))
    return f"{cart}\n{order.get('text') or ''}".strip()


def _describe_form(response_json: str) -> str:
    try:
        fields = dict(json.loads(response_json))
    except ValueError, TypeError, RecursionError:
        return format_quote("Completed form", response_json)
    lines = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in fields.items()
        if name != "flow_token"  # The business's own session token, not an answer.
    )
    return format_quote("Completed form", "\n".join(lines))


def _describe_contact(card: Json) -> str:
    phones = (entry.get("phone") for entry in card.get("phones", ()))
    return format_placeholder("Contact", card.get("name", {}).get("formatted_name"), *phones)
