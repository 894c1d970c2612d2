"""Uploads, their progress, and downloads."""

from starlette.datastructures import UploadFile
from starlette.responses import FileResponse

from vaiven.core.input_policy import Purpose
from vaiven.core.parts import FilePart
from vaiven.core.quotas import build_daily_upload_quota
from vaiven.core.size_limits import report_type_limit
from vaiven.engine.conversation import Conversation
from vaiven.readers import get_format
from vaiven.surfaces.http.request_context import RequestContext, build_invalid_request
from vaiven.surfaces.http.routing import Routes, allow_anyone, require_key_or_visitor
from vaiven.surfaces.native import schemas

routes = Routes()

_BASE_PATH = "/api/conversations/{id}/files"
_PURPOSES: dict[object, Purpose | None] = {None: None, "voice": "voice", "attachment": "attachment"}
# Whatever a file holds, a browser must never run it as a page of this origin.
_DOWNLOAD_HEADERS = {
    "content-security-policy": "default-src 'none'; media-src 'self'; sandbox",
    "x-content-type-options": "nosniff",
    "cache-control": "private, max-age=3600",
    "referrer-policy": "no-referrer",
}


@routes.add(
    "POST", _BASE_PATH, require_key_or_visitor, body="multipart/form-data", answer=schemas.Upload
)
async def upload_file(context: RequestContext) -> schemas.Upload:
    """Upload an attachment or a recording. Extraction starts immediately."""
    conversation = await context.get_conversation()
    input_policy = await conversation.agent.get_input_policy()
    input_policy.check_uploads()
    with report_type_limit(input_policy):
        part = await _receive_upload(context, conversation, input_policy.max_upload_bytes)
    return await _describe_upload(conversation, part.id)


async def _receive_upload(
    context: RequestContext, conversation: Conversation, max_bytes: int
) -> FilePart:
    limiter = context.engine.limiter
    async with (
        limiter.reserve_quotas(context.get_quotas(is_expensive=True)),
        context.parse_form(max_bytes) as form,
    ):
        file, purpose = form.get("file"), form.get("purpose")
        if not isinstance(file, UploadFile):
            raise build_invalid_request("Send the file in the multipart field `file`.")
        if purpose not in _PURPOSES:
            raise build_invalid_request('`purpose` is "voice" or "attachment".')
        max_megabytes = conversation.agent.settings.access.anonymous_mb_per_day
        size_quota = build_daily_upload_quota(context.caller.agent, max_megabytes, file.size or 0)
        size_quotas = [size_quota] if context.caller.anonymous else []
        async with limiter.reserve_quotas(size_quotas):
            return await conversation.upload(file.file, file.filename, _PURPOSES[purpose])


@routes.add("GET", f"{_BASE_PATH}/{{file}}", require_key_or_visitor, answer=schemas.Upload)
async def describe_file(context: RequestContext) -> schemas.Upload:
    """Get the extraction status and progress of an upload."""
    return await _describe_upload(
        await context.get_conversation(), context.request.path_params["file"]
    )


@routes.add("DELETE", f"{_BASE_PATH}/{{file}}", require_key_or_visitor)
async def discard_file(context: RequestContext) -> None:
    """Remove an upload that was not sent."""
    conversation = await context.get_conversation()
    await conversation.discard_upload(context.request.path_params["file"])


@routes.add("GET", "/api/files/{signature}/{name}", allow_anyone, answer="application/octet-stream")
async def download_file(context: RequestContext) -> FileResponse:
    """The `url` of a part: signed, so that media tags can load it. Ranges work."""
    conversation_id, file_id = context.engine.credentials.verify_file_signature(
        context.request.path_params["signature"]
    )
    conversation = await context.engine.conversation(conversation_id)
    file = await conversation.get_file(file_id)
    file_format = get_format(file.format)
    return FileResponse(
        await conversation.get_file_path(file_id),
        headers=_DOWNLOAD_HEADERS | {"etag": f'"{file.digest}"'},
        media_type=file_format.media_type,
        filename=file.name,
        content_disposition_type="attachment"
        if file_format.type in ("document", "file")
        else "inline",
    )


async def _describe_upload(conversation: Conversation, file_id: str) -> schemas.Upload:
    # Progress first: an extraction that ends in between then shows as running, not unstarted.
    progress = conversation.get_extraction_progress(file_id)
    file = await conversation.get_file(file_id)
    file_format, extraction = get_format(file.format), file.reading
    error = extraction.error if extraction else None
    return schemas.Upload(
        file.id,
        file_format.type,
        file.name,
        file_format.media_type,
        file.size,
        "failed" if error else "ready" if extraction or progress is None else "reading",
        None if extraction else progress,
        extraction.extent if extraction else "",
        list(extraction.notices) if extraction else [],
        error,
    )
