"""DOCX and PPTX: hidden text, slides and shapes, tracked deletions, speaker notes and comments."""

import re
from xml.dom.minidom import Document, Element, Node, parseString

from vaiven.readers.base import HiddenKind, Job
from vaiven.readers.office.hidden.dom import find_child, find_elements, get_attribute, remove_nodes
from vaiven.readers.office.hidden.styles import Style, resolve_hidden
from vaiven.readers.package import Package, Relation, get_relation_id

_FALSE_VALUES = ("0", "false", "off")
_SHAPE_DEPTHS = {"cNvPr": 2, "docPr": 1}
"""The element that can hide a shape, and how many levels below the shape it is."""
_TEXT_PARTS = ("header", "footer", "footnotes", "endnotes")
_OMITTED_PARTS: dict[str, HiddenKind] = {"comments": "comments", "notesSlide": "speaker notes"}
_HAS_HIDDEN_CONTENT = re.compile(rb"vanish\b|\bhidden=|[<:](?:del|moveFrom) ")


def filter_docx(job: Job, data: bytes) -> bytes:
    package = Package(job, data)
    main_part = package.find_main_part()
    relations = list(package.read_relations(main_part).values())
    styles = _load_styles(package, relations)
    has_hidden_style = any(style.is_hidden for style in styles.values())
    parts = _empty_omitted_parts(job, package, relations)
    hidden_notes: set[tuple[str, str | None]] = set()
    for name in [main_part, *(target for kind, target in relations if kind in _TEXT_PARTS)]:
        xml = package.read_part(name)
        if not xml or not (has_hidden_style or hidden_notes or _HAS_HIDDEN_CONTENT.search(xml)):
            continue
        document = parseString(xml)
        runs = [run for run in find_elements(document, "r") if _is_run_hidden(run, styles)]
        remove_nodes(job, runs, "hidden text")
        # An empty `del` marks its row or paragraph as deleted, and is left to the parser.
        deletions = [
            element
            for tag in ("del", "moveFrom")
            for element in find_elements(document, tag)
            if element.hasChildNodes()
        ]
        remove_nodes(job, deletions, "deleted text")
        links = find_elements(document, "hyperlink")
        remove_nodes(job, (link for link in links if not find_elements(link, "r")), "hidden text")
        for kind in ("footnote", "endnote"):
            references = (
                reference
                for removed_element in (*runs, *deletions)
                for reference in find_elements(removed_element, f"{kind}Reference")
            )
            hidden_notes |= {(kind, get_attribute(reference, "id")) for reference in references}
            for note in find_elements(document, kind):
                if (kind, get_attribute(note, "id")) in hidden_notes:
                    remove_nodes(job, [note], "hidden text")
        _remove_hidden_shapes(job, document)
        parts[name] = document.toxml("utf-8")
    return package.replace_parts(parts)


def filter_pptx(job: Job, data: bytes) -> bytes:
    package = Package(job, data)
    main_part = package.find_main_part()
    relations = package.read_relations(main_part)
    parts: dict[str, bytes] = {}
    for slide in package.parse_part(main_part).findall("{*}sldIdLst/{*}sldId"):
        name = relations[get_relation_id(slide)].target
        parts |= _empty_omitted_parts(job, package, list(package.read_relations(name).values()))
        document = parseString(package.read_part(name))
        if get_attribute(root := find_child(document, "sld"), "show") in _FALSE_VALUES:
            # The slide stays in the list, so that the others keep their numbers.
            job.omitted_content.add("hidden slides")
            tree = find_child(root, "cSld", "spTree")
            remove_nodes(job, tree.childNodes if tree else (), "hidden slides")
        _remove_hidden_shapes(job, document)
        parts[name] = document.toxml("utf-8")
    return package.replace_parts(parts)


def _empty_omitted_parts(job: Job, package: Package, relations: list[Relation]) -> dict[str, bytes]:
    parts = {}
    for kind, target in relations:
        if kind in _OMITTED_PARTS and (xml := package.read_part(target)):
            document = parseString(xml)
            if root := document.documentElement:
                remove_nodes(job, root.childNodes, _OMITTED_PARTS[kind])
            parts[target] = document.toxml("utf-8")
    return parts


def _remove_hidden_shapes(job: Job, document: Document) -> None:
    for name, depth in _SHAPE_DEPTHS.items():
        for properties in find_elements(document, name):
            if get_attribute(properties, "hidden") in ("1", "true"):
                shape: Node | None = properties
                for _ in range(depth):
                    shape = shape and shape.parentNode
                remove_nodes(job, [shape] if shape else [], "hidden text")


def _load_styles(package: Package, relations: list[Relation]) -> dict[str, Style[str]]:
    xml = next((package.read_part(target) for kind, target in relations if kind == "styles"), b"")
    return {
        get_attribute(style, "styleId") or "": Style(
            get_attribute(find_child(style, "basedOn"), "val"), _get_vanish(style)
        )
        for style in (find_elements(parseString(xml), "style") if b"vanish" in xml else ())
    }


def _get_vanish(element: Element) -> bool | None:
    vanish = find_child(element, "rPr", "vanish")
    return get_attribute(vanish, "val") not in _FALSE_VALUES if vanish else None


def _is_run_hidden(run: Element, styles: dict[str, Style[str]]) -> bool:
    if (is_hidden := _get_vanish(run)) is not None:
        return is_hidden
    paragraph: Node | None = run
    while paragraph and paragraph.localName != "p":
        paragraph = paragraph.parentNode
    references = (find_child(run, "rPr", "rStyle"), find_child(paragraph, "pPr", "pStyle"))
    return any(resolve_hidden(styles, get_attribute(element, "val")) for element in references)
