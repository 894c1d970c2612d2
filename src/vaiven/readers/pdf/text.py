"""Formats a parsed PDF page: searchable Markdown, form values and comments."""

import ctypes
import re
from typing import Any
from xml.etree import ElementTree

import pypdfium2.raw as pdfium_c

_BOLD = re.compile(r"\*\*(?<![\\*]\*\*)(?=[^\s*])((?:[^*\n]|(?<=\\)\*)+?)(?<![\s\\])\*\*(?!\*)")
_EXPONENT = re.compile(r"<sup>(?<=\S<sup>)(?=[-−+]?\d)")
_TAG = re.compile(r"</?(?:u|sup|sub)>")
_ESCAPE = re.compile(r"\\([*_\\])")
_NON_COMMENT_TYPES = ("link", "widget", "popup")


def strip_inline_markup(markdown: str) -> str:
    """Remove inline markup that can occur inside a word or an id, where it breaks search."""
    fragments = markdown.split("```")
    for index in range(0, len(fragments), 2):
        text = _TAG.sub("", _EXPONENT.sub("^", fragments[index]))
        fragments[index] = _ESCAPE.sub(r"\1", _BOLD.sub(r"\1", text))
    return "```".join(fragments).strip()


def format_form_values(page: Any) -> list[str]:
    fields = [
        f"- {field.alternate_name or field.name or 'Field'}: {value}"
        for field in page.form_fields or ()
        if (value := _format_field_value(field))
    ]
    return [*(["", "Form values:"] if fields else []), *dict.fromkeys(fields)]


def format_comments(page: Any) -> list[str]:
    return [
        f"Comment{f' by {annotation.title}' if annotation.title else ''}: {annotation.contents}"
        for annotation in page.annotations or ()
        if annotation.contents and annotation.subtype.lower() not in _NON_COMMENT_TYPES
    ]


def _format_field_value(field: Any) -> str:
    if field.field_type == "checkbox":
        return "checked" if field.checked else "not checked"
    if field.field_type.startswith("radio"):
        return (field.export_value or field.value or "selected") if field.checked else ""
    return ", ".join(field.selected_options) or " ".join((field.value or "").split())


def extract_xfa_values(document: Any) -> list[str]:
    """Extract XFA form values from the XML: the pages contain only a "Please wait" message."""
    lines = []
    for index in range(pdfium_c.FPDF_GetXFAPacketCount(document)):
        size = ctypes.c_ulong()
        pdfium_c.FPDF_GetXFAPacketContent(document, index, None, 0, size)
        packet = ctypes.create_string_buffer(size.value)
        pdfium_c.FPDF_GetXFAPacketContent(document, index, packet, size.value, size)
        if match := re.search(rb"<xfa:datasets\b.*</xfa:datasets\s*>", packet.raw, re.S):
            for field in ElementTree.fromstring(match[0]).iter():
                if value := (field.text or "").strip():
                    lines.append(f"- {field.tag.rpartition('}')[2]}: {value}")
    return ["\n".join(["Form values:", *lines])] if lines else []
