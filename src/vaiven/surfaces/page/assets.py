"""Static files, bundled and compressed on first use. There is no build step."""

import gzip
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

STATIC_DIRECTORY = Path(__file__).parent / "static"

_IMPORT = re.compile(r'^import (?:\{[^}]*\}|(\w+)) from "(.+?)".*;\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_INDENTS_AND_COMMENTS = re.compile(r"^ *(?://.*\n|/\*.*\*/\n|\n)?", re.MULTILINE)
_JOINABLE_LINE = re.compile(r"^(?!.*//)(.*[{(\[,;])\n", re.MULTILINE)


@dataclass(frozen=True)
class Asset:
    media_type: str
    body: bytes
    gzipped: bytes
    etag: str

    @classmethod
    def from_text(cls, text: str, media_type: str) -> Asset:
        body = text.encode()
        etag = f'W/"{hashlib.sha256(body).hexdigest()[:20]}"'
        return cls(media_type, body, gzip.compress(body, mtime=0), etag)

    def build_response(self, request: Request) -> Response:
        headers = {
            "etag": self.etag,
            "cache-control": "no-cache",
            "vary": "accept-encoding",
            "x-content-type-options": "nosniff",
            "cross-origin-resource-policy": "cross-origin",
        }
        if self.etag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if "gzip" in request.headers.get("accept-encoding", ""):
            headers["content-encoding"] = "gzip"
            return Response(self.gzipped, headers=headers, media_type=self.media_type)
        return Response(self.body, headers=headers, media_type=self.media_type)


def build_bundle(entry_path: Path) -> str:
    """Bundle the module at `entry_path` and its imports into one classic script.

    The modules share one scope, so their top-level names must differ. An imported style sheet
    becomes a `CSSStyleSheet`, which a page's Content-Security-Policy does not restrict.
    """
    module_sources: dict[Path, str] = {}

    def add_module(path: Path, import_name: str) -> None:
        source = path.read_text(encoding="utf-8")
        if path.suffix == ".css":
            rules = json.dumps(_INDENTS_AND_COMMENTS.sub("", source).replace("\n", " "))
            module_sources[path] = (
                f"const {import_name} = new CSSStyleSheet();\n{import_name}.replaceSync({rules});\n"
            )
            return
        for default_import, relative_path in _IMPORT.findall(source):
            if (imported_path := (path.parent / relative_path).resolve()) not in module_sources:
                add_module(imported_path, default_import)
        module_sources[path] = _INDENTS_AND_COMMENTS.sub(
            "", _EXPORT.sub("", _IMPORT.sub("", source))
        )

    add_module(entry_path, "")
    script = _JOINABLE_LINE.sub(r"\1", "".join(module_sources.values()))
    return f'(() => {{\n"use strict";\n{script}}})();\n'


@cache
def load_widget() -> Asset:
    return Asset.from_text(build_bundle(STATIC_DIRECTORY / "widget.js"), "text/javascript")


@cache
def load_spanish_module() -> Asset:
    names = ("spanish.js", "spanish-strings.js")
    source = "".join((STATIC_DIRECTORY / name).read_text(encoding="utf-8") for name in names)
    return Asset.from_text(_INDENTS_AND_COMMENTS.sub("", source), "text/javascript")


@cache
def load_icon() -> Asset:
    return Asset.from_text(
        (STATIC_DIRECTORY / "icon.svg").read_text(encoding="utf-8"), "image/svg+xml"
    )
