"""Streams a reply for append-only protocols, which cannot retract a draft."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.events import (
    AudioEnded,
    Event,
    MessageAccepted,
    ReplyCompleted,
    ReplyFailed,
    ReplyStopped,
    ReplySuperseded,
    TextDelta,
)
from vaiven.core.parts import Part, is_file
from vaiven.engine.conversation import Accepted, Conversation

_FILE_LINK = re.compile(r"^!?\[(?:\\.|[^\\\]\n])*+\]\((?=\S*?/api/files/)\S+\)$", re.MULTILINE)


class MergedError(Exception):
    """A later message joined the turn, and its request carries the reply."""


async def stream_reply_events(
    conversation: Conversation, submission: Accepted
) -> AsyncGenerator[Event]:
    """Yield a request's events, from its acceptance to the end of its reply and speech.

    Text comes as deltas only. Raises `MergedError`, or `ServiceError` if the reply fails.
    """
    turn, is_accepted, has_text, is_completed = submission.turn, False, False, False
    async with aclosing(
        conversation.subscribe(submission.after, append_only=True).iter_batches()
    ) as batches:
        async for batch in batches:
            for _, event in batch:
                if event.turn != turn:
                    continue
                if not is_accepted:
                    is_accepted = (
                        isinstance(event, MessageAccepted) and event.message.id == submission.id
                    )
                elif type(event) is TextDelta:
                    has_text = True
                    yield event
                else:
                    if has_text and isinstance(event, ReplySuperseded) and event.retracted:
                        # A client cannot erase what it has, so the answer starts a new paragraph.
                        has_text = False
                        yield TextDelta(turn, event.reply, "\n\n")
                    _raise_if_interrupted(event, has_text)
                    yield event
                    is_completed = is_completed or isinstance(event, ReplyCompleted)
                    if _is_last_event(event):
                        return
    if not is_completed:
        raise Refused("closed", "The conversation was deleted, or the server is shutting down.")


def _raise_if_interrupted(event: Event, has_text: bool) -> None:
    if isinstance(event, MessageAccepted):
        raise MergedError
    if isinstance(event, ReplyFailed):
        raise ServiceError(event.code, event.message)
    if isinstance(event, ReplySuperseded) and has_text:
        raise ServiceError("interrupted", "The server that was writing this reply stopped.")


def _is_last_event(event: Event) -> bool:
    if isinstance(event, ReplyCompleted):
        return not event.speaking
    return isinstance(event, ReplyStopped | AudioEnded)


def format_markdown(part: Part) -> str:
    """Format `part` for text-only clients. A file part must already have its `url`."""
    if not is_file(part):
        return f"\n\n{part.text}\n\n"
    label = "".join(f"\\{c}" if c in "\\[]`*_<&" else c for c in part.name)
    return f"\n\n{'!' * (part.type == 'image')}[{label}]({part.url})\n\n"


def remove_file_links(text: str) -> str:
    """Remove the links that `format_markdown` wrote: their signatures expire and are not stored."""
    return _FILE_LINK.sub("", text)
