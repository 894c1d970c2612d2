"""Splits a stream of server-sent events into records, in linear time and bounded memory."""

from vaiven.models.connection import MAX_EVENT_BYTES


class SseSplitter:
    def __init__(self, delimiter: bytes) -> None:
        self._delimiter = delimiter
        self.buffer = bytearray()
        """The incomplete last record."""

    def feed(self, data: bytes) -> list[bytes]:
        """Return the records that `data` completes, without their delimiters."""
        buffer, delimiter = self.buffer, self._delimiter
        if buffer and delimiter in buffer[-len(delimiter) :] + data:
            data = bytes(buffer) + data
            buffer.clear()
        records = data.split(delimiter)
        if partial_record := records.pop():
            buffer += partial_record
            if len(buffer) > MAX_EVENT_BYTES:
                raise ValueError("an event in the model's stream is too long")
        return records
