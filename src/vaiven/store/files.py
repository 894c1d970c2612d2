"""Queries on the records of stored files."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, delete, insert, select, tuple_, update

from vaiven.core.records import ConversationRecord, FileRecord
from vaiven.store import conversations
from vaiven.store.tables import conversations as conversation_table
from vaiven.store.tables import files

_IN_CONVERSATION = files.c.conversation == bindparam("within")
_FIND = select(files).where(_IN_CONVERSATION, files.c.id.in_(bindparam("ids", expanding=True)))
_SELECT_ATTACHED = (
    select(files)
    .where(_IN_CONVERSATION, files.c.attached == 1, files.c.turn <= bindparam("until"))
    .order_by(files.c.turn.desc(), files.c.created_at)
    .limit(bindparam("most"))
)


def insert_file(connection: Connection, record: FileRecord) -> None:
    conversations.lock_conversation(connection, record.conversation)
    connection.execute(insert(files), asdict(record))


def find_files(
    connection: Connection, conversation_id: str, file_ids: Collection[str]
) -> dict[str, FileRecord]:
    rows = (
        connection.execute(_FIND, {"within": conversation_id, "ids": list(file_ids)})
        if file_ids
        else ()
    )
    return {row.id: FileRecord(*row) for row in rows}


def find_sent_duplicate(
    connection: Connection, conversation_id: str, digest: str, name: str
) -> FileRecord | None:
    query = select(files).filter_by(conversation=conversation_id, digest=digest, name=name)
    row = connection.execute(query.where(files.c.turn.is_not(None)).limit(1)).first()
    return FileRecord(*row) if row else None


def list_attached_files(
    connection: Connection, conversation_id: str, turn: int, limit: int
) -> dict[str, FileRecord]:
    """Return the newest `limit` files that the user sent up to `turn`."""
    rows = connection.execute(
        _SELECT_ATTACHED, {"within": conversation_id, "until": turn, "most": limit}
    )
    return {row.id: FileRecord(*row) for row in rows}


def update_files(
    connection: Connection, conversation_id: str, file_ids: Collection[str], values: dict[str, Any]
) -> int:
    query = update(files).where(files.c.conversation == conversation_id, files.c.id.in_(file_ids))
    return connection.execute(query.values(values)).rowcount


def delete_unsent_file(connection: Connection, record: FileRecord) -> bool:
    conditions = (files.c.conversation == record.conversation, files.c.id == record.id)
    return connection.execute(delete(files).where(*conditions, files.c.turn.is_(None))).rowcount > 0


def find_reusable_extraction(
    connection: Connection, conversation: ConversationRecord, file: FileRecord, reader: str
) -> FileRecord | None:
    """Find an extraction with the same digest, `reader` and owner. Owners never share one."""
    columns = conversation_table.c
    query = (
        select(files)
        .join(conversation_table)
        .where(files.c.digest == file.digest, files.c.format == file.format)
        .where(columns.agent == conversation.agent, columns.owner == conversation.owner)
        .where(files.c.reading.is_not(None))
        .order_by(files.c.created_at.desc())
        .limit(10)
    )
    for row in connection.execute(query).all():
        if row.reading.reader == reader and (row.id == file.id or row.reading.is_complete):
            return FileRecord(*row)
    return None


def get_spoken_language(connection: Connection, conversation_id: str) -> str | None:
    """Return the language of the latest transcribed recording."""
    query = select(files.c.reading).where(files.c.conversation == conversation_id)
    summaries = connection.scalars(query.order_by(files.c.created_at.desc()).limit(10)).all()
    return next((summary.language for summary in summaries if summary and summary.language), None)


def list_unsent_files(connection: Connection, before: float, limit: int) -> list[FileRecord]:
    query = select(files).where(files.c.turn.is_(None), files.c.created_at < before).limit(limit)
    return [FileRecord(*row) for row in connection.execute(query)]


def list_files_after(connection: Connection, after: str, limit: int) -> list[FileRecord]:
    """Return a page of all files in key order, starting after the key `after`."""
    conversation_id, _, file_id = after.partition("/")
    key_columns = (files.c.conversation, files.c.id)
    query = (
        select(files)
        .where(tuple_(*key_columns) > (conversation_id, file_id))
        .order_by(*key_columns)
    )
    return [FileRecord(*row) for row in connection.execute(query.limit(limit))]
