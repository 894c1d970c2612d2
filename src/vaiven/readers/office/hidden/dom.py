"""Edits XML parts with minidom, which keeps namespace prefixes as they were written."""

from collections.abc import Iterable
from xml.dom.minidom import Document, Element, Node

from vaiven.readers.base import HiddenKind, Job


def find_elements(root: Document | Element, name: str) -> list[Element]:
    return list(root.getElementsByTagNameNS("*", name))


def find_child(parent: Node | None, *path: str) -> Element | None:
    for name in path:
        children = parent.childNodes if parent else ()
        parent = next((child for child in children if child.localName == name), None)
    return parent if isinstance(parent, Element) else None


def get_attribute(element: Element | None, name: str) -> str | None:
    """Look `name` up in any namespace."""
    attributes = element.attributes.itemsNS() if element else ()
    return next((value for (_, local_name), value in attributes if local_name == name), None)


def get_text(node: Node) -> str:
    return node.nodeValue or "".join(map(get_text, node.childNodes))


def remove_nodes(job: Job, nodes: Iterable[Node], kind: HiddenKind) -> None:
    for node in list(nodes):
        if get_text(node).strip():
            job.omitted_content.add(kind)
        if node.parentNode:
            node.parentNode.removeChild(node)  # type: ignore[arg-type, type-var]
