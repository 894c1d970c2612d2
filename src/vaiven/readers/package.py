"""The container of Office and OpenDocument files: a zip of XML parts."""

import io
import posixpath
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
from zipfile import ZipFile

from vaiven.readers.base import Job, build_damaged_error, build_password_error
from vaiven.readers.detection import OLE_SIGNATURE

_CHUNK_BYTES = 1 << 16


class Relation(NamedTuple):
    kind: str
    target: str


class Package:
    def __init__(self, job: Job, data: bytes) -> None:
        # A password-protected OOXML file is wrapped in an OLE container.
        if data.startswith(OLE_SIGNATURE):
            raise build_password_error()
        self._data = data
        self._zip = ZipFile(io.BytesIO(data))
        self._entries = {
            entry.filename.replace("\\", "/").lower(): entry for entry in self._zip.infolist()
        }
        self.names = self._zip.namelist()
        self.size = sum(entry.file_size for entry in self._entries.values())
        self.bytes_streamed = 0
        job.allowance.charge_unpacked(0, self.size)
        if (
            b"encryption-data" in self.read_part("META-INF/manifest.xml")
            and "epub" not in job.format.name
        ):
            raise build_password_error()

    def read_part(self, name: str) -> bytes:
        """Return the bytes of the part `name`, or b"" if it does not exist."""
        entry = self._entries.get(name.lower())
        return self._zip.open(entry).read(entry.file_size + 1) if entry else b""

    def parse_part(self, name: str) -> Element:
        return fromstring(self.read_part(name) or b"<absent/>")

    def stream_part(self, name: str) -> Iterator[tuple[Element, bool]]:
        """Yield the root and `is_complete` after each chunk. The caller deletes used elements."""
        if name.lower() not in self._entries:
            raise build_damaged_error("The file is damaged: a part of it is missing.")
        builder = TreeBuilder()
        wrapper = builder.start("holder", {})
        parser = XMLParser(target=builder)
        with self._zip.open(self._entries[name.lower()]) as part:
            while chunk := part.read(_CHUNK_BYTES):
                parser.feed(chunk)
                self.bytes_streamed += len(chunk)
                if len(wrapper) and len(chunk) == _CHUNK_BYTES:
                    yield wrapper[0], False
        parser.close()
        yield wrapper[0], True

    def read_relations(self, name: str) -> dict[str, Relation]:
        part_directory, filename = posixpath.split(name)
        relations = {}
        for element in self.parse_part(posixpath.join(part_directory, "_rels", f"{filename}.rels")):
            target = element.get("Target", "")
            if element.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join(part_directory, target)).lstrip("/")
            relations[element.get("Id", "")] = Relation(
                element.get("Type", "").rpartition("/")[2], target
            )
        return relations

    def find_main_part(self) -> str:
        for kind, target in self.read_relations("").values():
            if kind == "officeDocument":
                return target
        raise build_damaged_error()

    def replace_parts(self, parts: dict[str, bytes]) -> bytes:
        """Return the package with `parts` replaced. Other parts are not decompressed."""
        if not parts:
            return self._data
        output = io.BytesIO(self._data)
        with ZipFile(output, "a") as archive:
            for name, content in parts.items():
                name = self._entries[name.lower()].filename
                archive.filelist.remove(archive.NameToInfo.pop(name))
                archive.writestr(name, content)
        return output.getvalue()


def get_relation_id(element: Element) -> str:
    """Return the `r:id` attribute, whose namespace differs in Strict OOXML."""
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def join_paragraphs(element: Element) -> str:
    """Join Word or DrawingML paragraphs into one line. Deleted text is not in `t` elements."""
    fragments = []
    for node in element.iter():
        tag = node.tag.rpartition("}")[2]
        if tag == "t":
            fragments.append(node.text or "")
        elif tag in ("p", "tab", "br"):
            fragments.append(" ")
    return " ".join("".join(fragments).split())
