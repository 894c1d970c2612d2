"""Email, with its attachments."""

import email
import email.policy
from collections.abc import Iterator
from email.message import EmailMessage
from functools import partial
from typing import cast

from chardet.registry import lookup_encoding

from vaiven.readers.base import Job, Reading, format_count
from vaiven.readers.members import Member, append_members
from vaiven.readers.text import check_decoding, convert_html, decode_text

_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")


def read_mail(job: Job) -> Reading:
    data = job.path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    message = email.message_from_bytes(data, policy=email.policy.default)
    lines = [f"{name}: {value}" for name in _HEADERS for value in message.get_all(name, [])]
    members: list[Member] = []
    for part in _iter_leaf_parts(message):
        if _is_body(part):
            lines += ["", _extract_body_text(part)]
            continue
        content = _decode_payload(part)
        job.allowance.charge_unpacked(1, len(content))
        default_name = "message.eml" if part.is_multipart() else f"attachment {len(members) + 1}"
        members.append((part.get_filename() or default_name, partial(bytes, content)))
    extent = f"an email with {format_count(len(members), 'attachment')}" if members else "an email"
    text = "\n".join(lines)
    return append_members(job, Reading(text, extent, notices=check_decoding(text)), members)


def _iter_leaf_parts(part: EmailMessage) -> Iterator[EmailMessage]:
    """Yield the leaf MIME parts, with only one version of a multipart/alternative body."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    children = cast(list[EmailMessage], part.get_payload())
    if part.get_content_subtype() == "alternative":
        # The last version is the richest; the plain one may be just "view this in a browser".
        versions = [subpart for subpart in children if subpart.is_multipart() or _is_body(subpart)]
        children = [subpart for subpart in children if subpart not in versions[:-1]]
    for child in children:
        yield from _iter_leaf_parts(child)


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not part.is_attachment() and not part.get_filename()


def _decode_payload(part: EmailMessage) -> bytes:
    if part.is_multipart():
        return b"".join(
            subpart.as_bytes() for subpart in cast(list[EmailMessage], part.get_payload())
        )
    if encoding := part.get("Content-Transfer-Encoding"):
        # The standard library does not recognize "base64" with trailing whitespace.
        part.replace_header("Content-Transfer-Encoding", str(encoding).strip())
    return cast(bytes, part.get_payload(decode=True))


def _extract_body_text(part: EmailMessage) -> str:
    # Mail clients label text of unknown encoding as ASCII or "unknown-8bit".
    charset = lookup_encoding(part.get_content_charset("ascii"))
    text = decode_text(_decode_payload(part), None if charset == "ascii" else charset)
    return convert_html(text) if part.get_content_subtype() == "html" else text.strip()
