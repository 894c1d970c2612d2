"""`?html=true`: replies as sanitised HTML, rendered off the event loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from time import monotonic

from vaiven.core.events import (
    Event,
    MessagePosted,
    ReplyCompleted,
    ReplyEnding,
    ReplySnapshot,
    ReplyStopped,
    TextDelta,
)
from vaiven.core.parts import Message, Part, Text
from vaiven.engine.event_stream import EventBatch, EventSubscriber
from vaiven.output.html import render_markdown
from vaiven.output.incremental_html import IncrementalHtmlRenderer
from vaiven.surfaces.native.schemas import HtmlDelta

type RenderedBatch = list[tuple[str, Event | HtmlDelta]]

# Tokens that arrive within one interval are rendered together.
_RENDER_INTERVAL_SECONDS = 1 / 30
# A dedicated executor, so that an expensive reply never blocks the store's threads.
_executor = ThreadPoolExecutor(2, "markdown")


async def _run_in_executor[T](function: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_executor, function, *arguments)


def _join_text_parts(parts: Sequence[Part]) -> str:
    """Join the text parts: the reply's own text, then any that a tool added."""
    return "\n\n".join(part.text for part in parts if isinstance(part, Text) and part.text)


async def render_messages(messages: Sequence[Message]) -> dict[str, str]:
    replies = [message for message in messages if message.role == "assistant"]
    return await _run_in_executor(
        lambda: {reply.id: render_markdown(_join_text_parts(reply.parts)) for reply in replies}
    )


async def stream_html_events(subscriber: EventSubscriber) -> AsyncGenerator[RenderedBatch]:
    """Yield the events, with `html.delta` replacing `text.delta` and `reply.snapshot`."""
    subscriber.offset = 0  # The middle of a text cannot be rendered without its start.
    renderer = _Renderer()
    async with aclosing(subscriber.iter_batches()) as batches:
        async for batch in batches:
            started_at = monotonic()
            rendered = await _run_in_executor(renderer.render_batch, batch)
            elapsed_seconds = monotonic() - started_at
            if rendered:
                yield rendered
            if isinstance(batch[-1][1], TextDelta):
                await asyncio.sleep(min(max(_RENDER_INTERVAL_SECONDS, 2 * elapsed_seconds), 1))


class _Renderer:
    def __init__(self) -> None:
        self._incremental_html = IncrementalHtmlRenderer()

    def render_batch(self, batch: EventBatch) -> RenderedBatch:
        rendered: RenderedBatch = []
        pending_texts: list[str] = []
        for (event_id, event), next_item in zip(batch, [*batch[1:], None], strict=True):
            if isinstance(event, TextDelta):
                pending_texts.append(event.text)
                if next_item and isinstance(next_item[1], TextDelta):
                    continue
                if patch := self._incremental_html.feed("".join(pending_texts)):
                    rendered.append((event_id, HtmlDelta(event.turn, event.reply, *patch)))
                pending_texts.clear()
            elif not isinstance(event, ReplySnapshot):
                rendered += self._render_reply_end(event)
                rendered.append((event_id, event))
        return rendered

    def _render_reply_end(self, event: Event) -> RenderedBatch:
        if isinstance(event, MessagePosted):
            html = render_markdown(_join_text_parts(event.message.parts))
            return [("", HtmlDelta(event.turn, event.message.id, 0, html, 0))]
        if not isinstance(event, ReplyEnding):
            return []
        incremental_html, self._incremental_html = self._incremental_html, IncrementalHtmlRenderer()
        if not isinstance(event, ReplyCompleted | ReplyStopped):
            return []
        patch = incremental_html.finish(_join_text_parts([Text(event.text), *event.parts]))
        return [("", HtmlDelta(event.turn, event.reply, *patch))] if patch else []
