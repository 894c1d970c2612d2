"""Exports conversations as JSON with every detail, or as CSV with one row per message."""

import asyncio
import csv
import io
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from vaiven.agents.trace import sum_token_usage
from vaiven.core.records import CallRecord, ConversationRecord
from vaiven.core.search import Transcript

_COLUMNS = (
    *("conversation", "agent", "owner", "source", "time", "turn", "role", "text", "files"),
    *("status", "feedback", "tools", "first_text_seconds", "seconds"),
    *("input_tokens", "output_tokens"),
)
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


def serialize_conversation(record: ConversationRecord) -> dict[str, Any]:
    field_names = ("id", "agent", "title", "owner", "source", "variables")
    return {name: getattr(record, name) for name in (*field_names, "created_at", "updated_at")}


def serialize_call(record: CallRecord) -> dict[str, Any]:
    field_names = ("id", "turn", "attempt", "caller", "tool", "arguments", "state", "result")
    return {name: getattr(record, name) for name in (*field_names, "started_at", "ended_at")}


async def stream_json(transcripts: AsyncIterator[Transcript]) -> AsyncIterator[bytes]:
    yield b'{"conversations":['
    separator = b"\n"
    async for transcript in transcripts:
        yield separator + await asyncio.to_thread(_encode_json, transcript)
        separator = b",\n"
    yield b"\n]}\n"


async def stream_csv(transcripts: AsyncIterator[Transcript]) -> AsyncIterator[bytes]:
    yield BOM_UTF8 + _encode_csv_rows([_COLUMNS])  # Without a BOM, Excel guesses another encoding.
    async for transcript in transcripts:
        yield await asyncio.to_thread(_encode_csv, transcript)


def _encode_json(transcript: Transcript) -> bytes:
    calls = [serialize_call(call) for call in transcript.calls]
    content = {"messages": transcript.messages, "details": transcript.details, "calls": calls}
    return msgspec.json.encode(serialize_conversation(transcript.conversation) | content)


def _encode_csv(transcript: Transcript) -> bytes:
    record, rows = transcript.conversation, []
    for message in transcript.messages:
        timestamp = datetime.fromtimestamp(message.created_at, UTC).isoformat(timespec="seconds")
        row: list[object] = [record.id, record.agent, record.owner, record.source, timestamp]
        file_names = "; ".join(file.name for file in message.files)
        row += [message.turn, message.role, message.text, file_names]
        if message.role == "assistant":
            trace = transcript.details[message.id]
            tools = "; ".join(call.tool for call in transcript.calls if call.turn == message.turn)
            durations = (trace.first_text_seconds, trace.seconds)
            row += [message.status, message.feedback, tools]
            row += [duration and round(duration, 3) for duration in durations]
            row += [(usage := sum_token_usage(trace.requests)).input_tokens, usage.output_tokens]
        rows.append(row + [None] * (len(_COLUMNS) - len(row)))
    return _encode_csv_rows(rows)


def _encode_csv_rows(rows: Iterable[Sequence[object]]) -> bytes:
    # Every cell is quoted, so that a spreadsheet that splits at ";" starts no cell inside one.
    csv.writer(buffer := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        map(_escape_formula, row) for row in rows
    )
    return buffer.getvalue().encode()


def _escape_formula(cell: object) -> object:
    """Prefix a quote to a `cell` that a spreadsheet would evaluate: visitors write these cells."""
    if isinstance(cell, str) and (
        cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(_FORMULA_PREFIXES)
    ):
        return f"'{cell}"
    return cell
