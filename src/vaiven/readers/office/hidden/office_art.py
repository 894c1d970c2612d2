"""The drawing records of PPT and DOC files, as in Microsoft's [MS-ODRAW]."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

HEADER = struct.Struct("<HHI")
_SHAPE_TREE, _SHAPE_GROUP, _SHAPE = 0xF002, 0xF003, 0xF004
_SHAPE_PROPERTIES = 0xF00A
_PROPERTY_TABLES = (0xF00B, 0xF122)
_GROUP_SHAPE_FLAGS, _HIDDEN_SHAPE_MASK = 0x03BF, 0x20002  # fUsefHidden and fHidden.


class Record(NamedTuple):
    offset: int
    type: int
    instance: int
    body: memoryview


def parse_children(parent: Record) -> Iterator[Record]:
    position = 0
    while position + HEADER.size <= len(parent.body):
        options, record_type, size = HEADER.unpack_from(parent.body, position)
        position += HEADER.size
        body = parent.body[position : position + size]
        yield Record(parent.offset + position, record_type, options >> 4, body)
        position += size


def find_hidden_shapes(drawing: Record) -> Iterator[Record]:
    containers = [drawing]
    while containers:
        for record in parse_children(containers.pop()):
            # A group's first shape holds the properties of the group.
            shape = next(parse_children(record), record) if record.type == _SHAPE_GROUP else record
            if shape.type == _SHAPE and _is_hidden_shape(shape):
                yield record
            elif record.type in (_SHAPE_TREE, _SHAPE_GROUP):
                containers.append(record)


def _is_hidden_shape(shape: Record) -> bool:
    return any(
        property_id == _GROUP_SHAPE_FLAGS and value & _HIDDEN_SHAPE_MASK == _HIDDEN_SHAPE_MASK
        for table in parse_children(shape)
        if table.type in _PROPERTY_TABLES
        for property_id, value in struct.iter_unpack("<HI", table.body[: 6 * table.instance])
    )


def find_shape_ids(root: Record) -> Iterator[int]:
    """Yield the id of the shape `root`, or of each shape in the group `root`."""
    records = [root]
    while records:
        record = records.pop()
        if record.type == _SHAPE_PROPERTIES:
            yield int.from_bytes(record.body[:4], "little")
        elif record.type in (_SHAPE_GROUP, _SHAPE):
            records += parse_children(record)
