"""The operator's view of conversations, with model requests, hidden calls, timings and tokens."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.responses import StreamingResponse

from vaiven.core.parts import Text
from vaiven.core.records import END_CURSOR
from vaiven.core.search import SearchCursor, SearchFilter, SearchResult, format_user_name
from vaiven.surfaces.console import export
from vaiven.surfaces.console.access import API_PREFIX, require_operator
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.http.routing import Routes

routes = Routes()

_CONVERSATIONS_PER_PAGE = 30
_MESSAGES_PER_PAGE = 60
_MAX_RESULT_CHARACTERS = 20_000


class _SearchQuery(Struct):
    text: Annotated[str, Meta(max_length=500)] = ""
    only: SearchFilter = "all"
    after: Annotated[str, Meta(pattern=r"^(\d{1,12}(\.\d{1,30})?_[0-9A-Za-z]+)?$")] = ""


class _PageQuery(Struct):
    before: Annotated[str, Meta(pattern=r"^(\d{1,9}\.\d{1,9})?$")] = ""


class _ExportQuery(Struct):
    format: Literal["json", "csv"] = "json"


@routes.add("GET", f"{API_PREFIX}/agents/{{agent}}/conversations", require_operator)
async def find_conversations(context: RequestContext) -> dict[str, Any]:
    query = context.parse_query(_SearchQuery)
    timestamp, _, last_id = query.after.partition("_")
    after = (float(timestamp), last_id) if last_id else None
    results, after = await _search_conversations(context, query, after, _CONVERSATIONS_PER_PAGE)
    return {"conversations": results, "after": after and f"{after[0]!r}_{after[1]}"}


@routes.add("GET", f"{API_PREFIX}/agents/{{agent}}/export", require_operator)
async def export_search_results(context: RequestContext) -> StreamingResponse:
    # Collect the ids first: a conversation updated during the export changes its sort position.
    query, conversation_ids, after = context.parse_query(_SearchQuery), list[str](), None
    while True:
        results, after = await _search_conversations(context, query, after, 500)
        conversation_ids += (result.id for result in results)
        if after is None:
            return _build_export_response(context, conversation_ids)


@routes.add("GET", f"{API_PREFIX}/conversations/{{id}}", require_operator)
async def read_conversation(context: RequestContext) -> dict[str, Any]:
    record = (await context.engine.conversation(context.request.path_params["id"])).record
    turn, _, position = context.parse_query(_PageQuery).before.partition(".")
    cursor = (int(turn), int(position)) if turn else END_CURSOR
    page = await context.engine.search.load_transcript(record.id, cursor, _MESSAGES_PER_PAGE)
    url_signer = context.get_url_signer(record.id)
    parts = (part for message in page.messages for part in message.parts)
    recordings = (part.recording for part in parts if isinstance(part, Text) and part.recording)
    # A turn that two pages share has its calls in the later one, with its reply.
    calls = (tool_call for tool_call in page.calls if tool_call.turn < cursor[0])
    return export.serialize_conversation(record) | {
        "user_name": format_user_name(record.owner),
        "messages": [url_signer.sign_message(message) for message in page.messages],
        "details": page.details,
        "calls": [
            export.serialize_call(replace(page_call, result=_truncate_result(page_call.result)))
            for page_call in calls
        ],
        "recordings": {file_id: url_signer.build_url(file_id, "voice") for file_id in recordings},
        "before": page.before and "{}.{}".format(*page.before),
    }


@routes.add("GET", f"{API_PREFIX}/conversations/{{id}}/export", require_operator)
async def export_conversation(context: RequestContext) -> StreamingResponse:
    conversation = await context.engine.conversation(context.request.path_params["id"])
    return _build_export_response(context, [conversation.id])


@routes.add("DELETE", f"{API_PREFIX}/conversations/{{id}}", require_operator)
async def delete_conversation(context: RequestContext) -> None:
    await (await context.engine.conversation(context.request.path_params["id"])).delete()


async def _search_conversations(
    context: RequestContext, query: _SearchQuery, after: SearchCursor | None, max_count: int
) -> tuple[list[SearchResult], SearchCursor | None]:
    agent = context.engine.get_agent(context.request.path_params["agent"]).name
    return await context.engine.search.find_by_text(agent, query.text, query.only, after, max_count)


def _build_export_response(
    context: RequestContext, conversation_ids: list[str]
) -> StreamingResponse:
    export_format = context.parse_query(_ExportQuery).format
    transcripts = context.engine.search.iter_transcripts(conversation_ids)
    headers = {
        "content-disposition": f'attachment; filename="conversations.{export_format}"',
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
    }
    if export_format == "csv":
        return StreamingResponse(export.stream_csv(transcripts), 200, headers, "text/csv")
    return StreamingResponse(export.stream_json(transcripts), 200, headers, "application/json")


def _truncate_result(result: str) -> str:
    if len(result) <= _MAX_RESULT_CHARACTERS:
        return result
    return f"{result[:_MAX_RESULT_CHARACTERS]}\n[The export has all {len(result):,} characters.]"
