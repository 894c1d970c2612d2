"""ODT and ODP: hidden text, sections, shapes, layers and slides, speaker notes and comments."""

from xml.dom.minidom import Element, Node, parseString

from vaiven.readers.base import Job
from vaiven.readers.office.hidden.dom import find_child, find_elements, get_attribute, remove_nodes
from vaiven.readers.office.hidden.styles import Style, resolve_hidden
from vaiven.readers.package import Package

type Styles = dict[tuple[str, str], Style[tuple[str, str]]]

_STYLE_FAMILIES = {"p": "paragraph", "h": "paragraph", "span": "text", "page": "drawing-page"}
_DRAWING_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"
_HIDDEN_DISPLAY_VALUES = ("none", "printer")
_FALSE_CONDITIONS = ("0", "false")


def filter_open_document(job: Job, data: bytes) -> bytes:
    package, parts = Package(job, data), {}
    styles: Styles = {}
    # Each part has automatic styles of its own, which may reuse the other part's names.
    for name in ("styles.xml", "content.xml"):
        if not (xml := package.read_part(name)):
            continue
        document = parseString(xml)
        styles |= dict(map(_parse_style, find_elements(document, "style")))
        styles |= dict(map(_parse_layer, find_elements(document, "layer")))
        remove_nodes(job, find_elements(document, "annotation"), "comments")
        if name == "content.xml":
            remove_nodes(job, find_elements(document, "notes"), "speaker notes")
        _remove_hidden_children(job, document, styles, is_hidden=False)
        parts[name] = document.toxml("utf-8")
    return package.replace_parts(parts)


def _parse_style(style: Element) -> tuple[tuple[str, str], Style[tuple[str, str]]]:
    family = get_attribute(style, "family") or ""
    value = get_attribute(find_child(style, "text-properties"), "display") or get_attribute(
        find_child(style, "drawing-page-properties"), "visibility"
    )
    parent = (family, get_attribute(style, "parent-style-name") or "")
    is_hidden = value not in ("true", "visible") if value else None
    return (family, get_attribute(style, "name") or ""), Style(parent, is_hidden)


def _parse_layer(layer: Element) -> tuple[tuple[str, str], Style[tuple[str, str]]]:
    """A layer hides its shapes as a style does, so it is stored as the style family `layer`."""
    is_hidden = get_attribute(layer, "display") in _HIDDEN_DISPLAY_VALUES
    return ("layer", get_attribute(layer, "name") or ""), Style(None, is_hidden)


def _remove_hidden_children(job: Job, parent: Node, styles: Styles, is_hidden: bool) -> None:
    for node in list(parent.childNodes):
        if not isinstance(node, Element):
            remove_nodes(job, [node] if is_hidden else [], "hidden text")
            continue
        family = _STYLE_FAMILIES.get(node.localName or "", "")
        style_hides = resolve_hidden(styles, (family, get_attribute(node, "style-name") or ""))
        if node.localName == "page" and style_hides:
            # The slide stays, without its shapes, so that the others keep their numbers.
            job.omitted_content.add("hidden slides")
            remove_nodes(job, node.childNodes, "hidden slides")
            node.appendChild(node.ownerDocument.createTextNode(" "))  # type: ignore[union-attr]
        elif _is_element_hidden(node, styles) or (
            is_hidden and not family and node.localName != "a"
        ):
            remove_nodes(job, [node], "hidden text")
        else:
            child_is_hidden = is_hidden if style_hides is None else style_hides
            _remove_hidden_children(job, node, styles, child_is_hidden)


def _is_element_hidden(element: Element, styles: Styles) -> bool:
    display = get_attribute(element, "display")
    if element.localName == "section" and display == "condition":
        # A file need not store the result of `condition`, so only a constant proves it false.
        condition = (get_attribute(element, "condition") or "").removeprefix("ooow:")
        return condition.strip().lower() not in _FALSE_CONDITIONS
    if element.localName == "section" or element.namespaceURI == _DRAWING_NAMESPACE:
        layer = ("layer", get_attribute(element, "layer") or "")
        return display in _HIDDEN_DISPLAY_VALUES or bool(resolve_hidden(styles, layer))
    field = (
        element if element.localName == "hidden-text" else find_child(element, "hidden-paragraph")
    )
    return get_attribute(field, "is-hidden") == "true"
