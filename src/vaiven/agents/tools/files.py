"""Resolves file references in tool arguments, and stores the files that tools return."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from vaiven.agents.attempt import AttemptContext
from vaiven.agents.tools.base import Attachment, OutputContent, ToolError
from vaiven.attachments.storage import build_file_part, sanitize_file_name
from vaiven.core.formats import FILE_TYPES
from vaiven.core.parts import Part, Text, is_file, list_files, sanitize_text
from vaiven.core.settings.server import LimitSettings
from vaiven.readers import get_format
from vaiven.store import files
from vaiven.store.database import Database

_REFERENCE_DESCRIPTION = "The id of a file that the user attached."


def get_max_file_bytes(limits: LimitSettings) -> int:
    return max(map(limits.get_max_bytes, FILE_TYPES))


def build_reference_schema(schema: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return `schema` with the parameters in `names` replaced by file ids, for the model."""
    properties = dict(schema.get("properties", {}))
    for name in properties.keys() & names:
        declared_schema = properties[name] if isinstance(properties[name], dict) else {}
        id_schema = {
            "type": "string",
            "description": f"{declared_schema.get('description', '')} {_REFERENCE_DESCRIPTION}",
        }
        id_schema["description"] = id_schema["description"].strip()
        array_schema = {"type": "array", "items": id_schema, "maxItems": 20}
        properties[name] = array_schema if declared_schema.get("type") == "array" else id_schema
    return {**schema, "properties": properties}


async def load_attachment(attempt: AttemptContext, reference: str) -> Attachment:
    """Load a file by id or name. Only files that the user sent in this conversation resolve."""
    sent_files = attempt.history.files
    file = sent_files.get(reference) or next(
        (candidate for candidate in sent_files.values() if candidate.name == reference), None
    )
    if file is None:
        names = ", ".join(
            f"{sent_file.name} (id {sent_file.id})" for sent_file in sent_files.values()
        )
        raise ToolError(f"there is no such attachment. The user has sent: {names or 'none'}.")
    data = await asyncio.to_thread(
        Path.read_bytes, await attempt.attachments.file_storage.get_file_path(file)
    )
    return Attachment(file.name, data, get_format(file.format).media_type)


async def resolve_file_arguments(
    attempt: AttemptContext,
    arguments: dict[str, Any],
    names: Collection[str],
    convert: Callable[[Attachment], Any],
) -> dict[str, Any]:
    """Return `arguments` with each file reference in `names` replaced by `convert(attachment)`."""
    resolved = dict(arguments)
    for name in arguments.keys() & names:
        if isinstance(value := arguments[name], list):
            resolved[name] = [
                convert(await load_attachment(attempt, reference)) for reference in value
            ]
        elif value is not None:
            resolved[name] = convert(await load_attachment(attempt, value))
    return resolved


async def store_output_part(attempt: AttemptContext, content: OutputContent) -> Part:
    if isinstance(content, str):
        return Text(sanitize_text(content))
    file_storage, limits = attempt.attachments.file_storage, attempt.limits
    name = sanitize_file_name(content.name)
    with content.open("rb") if isinstance(content, Path) else BytesIO(content.data) as source:
        received = await file_storage.write_scratch_file(source, get_max_file_bytes(limits))
    try:
        file_format = await attempt.attachments.file_processor.identify_format(received.path, name)
        if received.size > (limit := limits.get_max_bytes(file_format.type)):
            cause = f"it is larger than {limit / 2**20:g} MB"
            raise ToolError(f"the tool ran, but {name} could not be sent: {cause}.")
        if not Path(name).suffix and file_format.extensions:
            name += file_format.extensions[0]
        return build_file_part(
            await file_storage.store_file(attempt.conversation.id, received, name, file_format)
        )
    finally:
        received.path.unlink(missing_ok=True)


async def exclude_duplicate_parts(
    database: Database, conversation_id: str, parts: tuple[Part, ...], sent_parts: Sequence[Part]
) -> tuple[Part, ...]:
    """Return the `parts` whose content differs from all of `sent_parts`."""
    if not (parts and sent_parts):
        return parts
    file_ids = [part.id for part in list_files((*parts, *sent_parts))]
    records = await database.read(files.find_files, conversation_id, file_ids)

    def get_fingerprint(part: Part) -> str:
        return records[part.id].digest if is_file(part) else part.text

    sent_fingerprints = set(map(get_fingerprint, sent_parts))
    return tuple(part for part in parts if get_fingerprint(part) not in sent_fingerprints)
