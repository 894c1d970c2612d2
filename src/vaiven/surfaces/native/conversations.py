"""`/api/conversations/{id}`: messages in, events out."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

import msgspec

from vaiven.core.errors import Refused
from vaiven.core.events import Event, TextDelta
from vaiven.engine.admission import SendOptions
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes, require_key_or_visitor
from vaiven.surfaces.http.signed_urls import UrlSigner
from vaiven.surfaces.http.streaming import EventStream, reserve_stream_slot
from vaiven.surfaces.native import schemas
from vaiven.surfaces.native.rendering import render_messages, stream_html_events

routes = Routes()

_BASE_PATH = "/api/conversations/{id}"
_EVENTS_WITHOUT_FILES = (TextDelta, schemas.HtmlDelta)
_encode = msgspec.json.Encoder().encode


@routes.add(
    "POST",
    f"{_BASE_PATH}/messages",
    require_key_or_visitor,
    status=202,
    body=schemas.NewMessage,
    answer=schemas.Sent,
)
async def send_message(context: RequestContext) -> schemas.Sent:
    """Send a message. It is on disk when this answers; the same `id` again changes nothing."""
    conversation = await context.get_conversation()
    message = await context.parse_body(schemas.NewMessage)
    accepted = await conversation.send(
        message.text or "",
        files=message.files or (),
        voice=message.voice,
        id=message.id,
        options=SendOptions(
            token_variables=None if context.caller.owner is None else context.caller.variables,
            quotas=context.get_quotas(is_expensive=True),
        ),
    )
    return schemas.Sent(accepted.id, accepted.turn)


@routes.add(
    "GET",
    f"{_BASE_PATH}/events",
    require_key_or_visitor,
    query=schemas.EventsQuery,
    answer=("text/event-stream", Event | schemas.HtmlDelta),
)
async def follow_events(context: RequestContext) -> EventStream:
    """Server-sent events after the `Last-Event-ID` header, or from the start."""
    conversation = await context.get_conversation()
    context.engine.limiter.check_stream_capacity()
    subscriber = conversation.subscribe(context.request.headers.get("last-event-id"))
    if subscriber.event_number > conversation.record.last_event:  # As after a restore.
        raise Refused("invalid_request", "Last-Event-ID is past the end. Fetch the messages again.")
    batches = (
        stream_html_events(subscriber)
        if context.parse_query(schemas.EventsQuery).html
        else subscriber.iter_batches()
    )
    frames = _encode_frames(batches, context.get_url_signer(conversation.id))
    return EventStream(frames, context.authenticate, stream_slot=reserve_stream_slot(context))


async def _encode_frames(
    batches: AsyncGenerator[Sequence[tuple[str, Event | schemas.HtmlDelta]]], url_signer: UrlSigner
) -> AsyncGenerator[bytes]:
    async with aclosing(batches):
        async for batch in batches:
            frames = b""
            for event_id, event in batch:
                data = _encode(
                    event
                    if isinstance(event, _EVENTS_WITHOUT_FILES)
                    else url_signer.sign_event(event)
                )
                if event_id:
                    frames += b"id: %b\ndata: %b\n\n" % (event_id.encode(), data)
                else:
                    frames += b"data: %b\n\n" % data
            yield frames


@routes.add(
    "GET",
    f"{_BASE_PATH}/messages",
    require_key_or_visitor,
    query=schemas.MessagesQuery,
    answer=schemas.Messages,
)
async def list_messages(context: RequestContext) -> schemas.Messages:
    """List the newest messages, or those before a cursor."""
    conversation = await context.get_conversation()
    query = context.parse_query(schemas.MessagesQuery)
    turn, _, position = (query.before or "").partition(".")
    page = await conversation.messages((int(turn), int(position)) if turn else None, query.limit)
    url_signer = context.get_url_signer(conversation.id)
    before = "{}.{}".format(*page.before) if page.before else None
    html = await render_messages(page.messages) if query.html else msgspec.UNSET
    statuses = await conversation.list_statuses(page.messages)
    messages = [*map(url_signer.sign_message, page.messages)]
    return schemas.Messages(messages, before, page.after, statuses, html)


@routes.add(
    "POST",
    f"{_BASE_PATH}/messages/{{message}}/feedback",
    require_key_or_visitor,
    body=schemas.Feedback,
)
async def give_feedback(context: RequestContext) -> None:
    """Rate a reply, or clear the rating with null."""
    conversation = await context.get_conversation()
    body = await context.parse_body(schemas.Feedback)
    await conversation.rate(context.request.path_params["message"], body.feedback)


@routes.add(
    "POST",
    f"{_BASE_PATH}/stop",
    require_key_or_visitor,
    body=schemas.StopRequest,
    answer=dict[str, str],
)
async def stop(context: RequestContext) -> dict[str, str]:
    """End the running turn, keeping what was written. With `turn`, only if it is that one."""
    conversation = await context.get_conversation()
    request = await context.parse_body(schemas.StopRequest)
    await conversation.stop(request.turn)
    return {}


@routes.add(
    "POST", f"{_BASE_PATH}/retry", require_key_or_visitor, status=202, answer=dict[str, int]
)
async def retry(context: RequestContext) -> dict[str, int]:
    """Run the newest turn again, if it failed."""
    accepted = await (await context.get_conversation()).retry(context.get_quotas(is_expensive=True))
    return {"turn": accepted.turn}


@routes.add("DELETE", _BASE_PATH, require_key_or_visitor)
async def delete_conversation(context: RequestContext) -> None:
    """Delete a conversation, with its files, extracted text and speech."""
    await (await context.get_conversation()).delete()
