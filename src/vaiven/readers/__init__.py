"""Readers extract a file's text for a model. Heavy libraries are imported on first use."""

from vaiven.readers.base import FormatReader, Job, Reader, Reading
from vaiven.readers.detection import detect_format, is_package
from vaiven.readers.dispatch import CONTENT_OMITTED, extract_file
from vaiven.readers.registry import READERS_VERSION, get_format, get_supported_formats

__all__ = [
    "CONTENT_OMITTED",
    "READERS_VERSION",
    "FormatReader",
    "Job",
    "Reader",
    "Reading",
    "detect_format",
    "extract_file",
    "get_format",
    "get_supported_formats",
    "is_package",
]
