"""RTF: hidden text (`\\v`), tracked deletions and comments."""

import re
from typing import NamedTuple

from vaiven.readers.base import HiddenKind, Job

_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d+)? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[^\\{}]+", re.S)
_COMMENT_WORDS = (b"annotation", b"atnauthor", b"atnid")
_CONTENT_WORDS = (
    *(b"", b"u", b"tab", b"emdash", b"endash", b"bullet"),
    *(b"lquote", b"rquote", b"ldblquote", b"rdblquote"),
)


class _Group(NamedTuple):
    is_hidden: bool = False
    is_deleted: bool = False
    destination_kind: HiddenKind | None = None
    """Set in a comment, and in a note or text box whose anchor is omitted. `\\plain` keeps it."""
    is_stylesheet: bool = False

    @property
    def omitted_kind(self) -> HiddenKind | None:
        if self.is_stylesheet:
            return None
        if self.destination_kind:
            return self.destination_kind
        return "hidden text" if self.is_hidden else "deleted text" if self.is_deleted else None


def filter_rtf(job: Job, data: bytes) -> bytes:
    output, groups, position = bytearray(), [_Group()], 0
    while match := _TOKEN.match(data, position):
        word, parameter, position = match[1] or b"", match[2], match.end()
        if word == b"bin":
            position += max(0, int(parameter or 0))
        token, group = data[match.start() : position], groups[-1]
        if token == b"{":
            groups.append(group)
        elif token == b"}":
            groups[1:] = groups[1:-1]
        elif word == b"plain":
            groups[-1] = group._replace(is_hidden=False, is_deleted=False)
        elif word == b"v" and job.visible_only:
            groups[-1] = group._replace(is_hidden=parameter != b"0")
        elif word == b"deleted":
            groups[-1] = group._replace(is_deleted=parameter != b"0")
        elif word in (b"footnote", b"shptxt"):
            groups[-1] = group._replace(destination_kind=group.omitted_kind)
        elif word in _COMMENT_WORDS and job.visible_only:
            groups[-1] = group._replace(destination_kind="comments")
            job.omitted_content.add("comments")
            token = b"\\atnid "  # An ignorable destination, which gets no label.
        elif word == b"stylesheet":
            groups[-1] = group._replace(is_stylesheet=True)
        elif (kind := group.omitted_kind) and word in _CONTENT_WORDS and token != b"\\*":
            job.omitted_content.update([kind] if token.strip() else [])
            token = b"{}"  # Ends the preceding control word.
        output += token
    return bytes(output)
