"""Preserves what anydoc omits or merges: slide numbers, headers, footers and comments."""

import re
from dataclasses import dataclass, field
from html import escape, unescape

from vaiven.readers.base import Job, build_damaged_error, build_password_error
from vaiven.readers.package import Package, get_relation_id, join_paragraphs


@dataclass(frozen=True)
class PreprocessedFile:
    data: bytes
    """The file for anydoc to parse."""
    extra_lines: list[str] = field(default_factory=list)
    """Lines to append to the parsed text."""
    slide_count: int = 0


_MARGIN_PART = re.compile(r"word/(header|footer|comments)\d*\.xml")
_SHAPE_TREE = re.compile(rb"<(\w+:|)spTree\b[^>]*>")
_HIDDEN_SLIDE = re.compile(rb"<(?:\w+:)?sld\b[^>]*?( show=\"(?:0|false)\")")
_MARKER_SHAPE = (
    '<{p}sp xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"><{p}txBody>'
    "<a:p><a:pPr><a:buNone/></a:pPr><a:r><a:t>{text}</a:t></a:r></a:p></{p}txBody></{p}sp>"
)
_ANNOTATION = re.compile(rb"<office:annotation[ >].*?</office:annotation>", re.S)
_DRAW_PAGE = re.compile(rb"<draw:page\b(?!-)[^>]*(?<!/)>")
_ODF_MARGIN = re.compile(rb"<style:(header|footer)(?:-left|-first)?>(.*?)</style:\1", re.S)
_RTF_MARGIN = re.compile(rb"\{\\(?:\*\\)?(header|footer|annotation)[lrf]?(?![a-z])")


def preprocess_docx(job: Job, data: bytes) -> PreprocessedFile:
    package, extra_lines = Package(job, data), []
    for match in filter(None, map(_MARGIN_PART.fullmatch, package.names)):
        if match[1] == "comments":
            extra_lines += _extract_comments(package, match[0])
        elif text := join_paragraphs(package.parse_part(match[0])):
            extra_lines.append(f"Page {match[1]}: {text}")
    return PreprocessedFile(data, extra_lines)


def _extract_comments(package: Package, name: str) -> list[str]:
    lines = []
    for comment in package.parse_part(name):
        author = next((value for key, value in comment.items() if key.endswith("}author")), "")
        if text := join_paragraphs(comment) or comment.findtext("{*}text"):
            lines.append(f"Comment{f' by {author}' if author else ''}: {text}")
    return lines


def preprocess_pptx(job: Job, data: bytes) -> PreprocessedFile:
    """Insert a numbered text box into each slide, since anydoc reports no slide boundaries."""
    package = Package(job, data)
    main_part = package.find_main_part()
    relations, parts, extra_lines = package.read_relations(main_part), {}, []
    has_comments = any(name.startswith("ppt/comments/") for name in package.names)
    slides = package.parse_part(main_part).findall("{*}sldIdLst/{*}sldId")
    for number, slide in enumerate(slides, 1):
        name = relations[get_relation_id(slide)].target
        xml, text = package.read_part(name), f"[Slide {number}]"
        if hidden_match := _HIDDEN_SLIDE.search(xml, 0, 4096):
            xml, text = xml.replace(hidden_match[1], b"", 1), f"[Slide {number}, hidden]"
        if not (tree := _SHAPE_TREE.search(xml)):
            raise build_damaged_error(f"Slide {number} is damaged.")
        shape = _MARKER_SHAPE.format(p=tree[1].decode(), text=text).encode()
        parts[name] = xml[: tree.end()] + shape + xml[tree.end() :]
        for kind, target in package.read_relations(name).values() if has_comments else ():
            if kind == "comments":
                extra_lines += [
                    f"Slide {number}: {line}" for line in _extract_comments(package, target)
                ]
    return PreprocessedFile(package.replace_parts(parts), extra_lines, len(slides))


def preprocess_open_document(job: Job, data: bytes) -> PreprocessedFile:
    package = Package(job, data)
    original, slide_count = package.read_part("content.xml"), 0

    def add_slide_number(page: re.Match[bytes]) -> bytes:
        nonlocal slide_count
        slide_count += 1
        # The marker is a title, since anydoc moves titles to the start of a slide.
        box = b"<draw:text-box><text:p>[Slide %d]</text:p></draw:text-box>" % slide_count
        return page[0] + b'<draw:frame presentation:class="title">' + box + b"</draw:frame>"

    content = _DRAW_PAGE.sub(add_slide_number, _ANNOTATION.sub(_format_comment, original))
    margins = _ODF_MARGIN.findall(package.read_part("styles.xml")) if not slide_count else []
    extra_lines = [
        f"Page {kind.decode()}: {text}" for kind, xml in margins if (text := _strip_tags(xml))
    ]
    changed_parts = {"content.xml": content} if content != original else {}
    return PreprocessedFile(package.replace_parts(changed_parts), extra_lines, slide_count)


def _format_comment(annotation: re.Match[bytes]) -> bytes:
    text = _strip_tags(b" ".join(re.findall(rb"<text:p[ >].*?</text:p>", annotation[0], re.S)))
    return f" [Comment: {escape(text)}] ".encode()


def _strip_tags(xml: bytes) -> str:
    text = re.sub(r"<[^>]*>", " ", re.sub(r"</?text:span[^>]*>", "", xml.decode()))
    return " ".join(unescape(text).split())


def preprocess_rtf(job: Job, data: bytes) -> PreprocessedFile:
    """Convert headers, footers and comments to ordinary groups with a label."""
    data = data[data.index(b"{") :]
    if not data.rstrip(b"\0\x1a \t\r\n").endswith(b"}"):
        raise build_damaged_error("The file is incomplete: its end is missing.")

    def add_label(group: re.Match[bytes]) -> bytes:
        return b"{ Comment: " if group[1] == b"annotation" else b"{Page %s: " % group[1]

    return PreprocessedFile(_RTF_MARGIN.sub(add_label, data))


def preprocess_epub(job: Job, data: bytes) -> PreprocessedFile:
    # Many books obfuscate their fonts; only DRM encrypts the chapters.
    if re.search(rb"URI=\"[^\"]*html?\"", Package(job, data).read_part("META-INF/encryption.xml")):
        raise build_password_error()
    return PreprocessedFile(data)
