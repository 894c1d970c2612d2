"""Removes hidden content from a file before it is parsed: all for knowledge, else deletions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from vaiven.core.errors import Refused
from vaiven.readers.base import Job
from vaiven.readers.office.hidden import doc, odf, ooxml, ppt, rtf

_FILTERS: dict[str, Callable[[Job, bytes], bytes]] = {
    "docx": ooxml.filter_docx,
    "pptx": ooxml.filter_pptx,
    "odt": odf.filter_open_document,
    "odp": odf.filter_open_document,
    "rtf": rtf.filter_rtf,
    "doc": doc.filter_doc,
    "ppt": ppt.filter_ppt,
}


def remove_hidden_content(job: Job, data: bytes) -> bytes:
    """Return `data` without hidden content. Each kind removed is added to `job.omitted_content`."""
    filter_file = _FILTERS.get(job.format.name)
    return filter_file(job, data) if filter_file else data


def remove_deleted_text(job: Job, data: bytes) -> bytes:
    """Return `data` without tracked deletions, which anydoc would join to their replacements."""
    with suppress(Refused):  # anydoc may still parse a file whose formatting is damaged.
        return remove_hidden_content(replace(job, omitted_content=set()), data)
    return data
