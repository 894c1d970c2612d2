"""The known file formats, and the part type of each."""

from dataclasses import dataclass
from typing import Literal, get_args

FileType = Literal["image", "audio", "video", "document", "file"]
FILE_TYPES: tuple[FileType, ...] = get_args(FileType)


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    type: FileType
    media_type: str
    extensions: tuple[str, ...]


_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument"

UNKNOWN = Format("unknown", "file", "application/octet-stream", ())

FORMATS = {
    file_format.name: file_format
    for file_format in (
        Format("jpeg", "image", "image/jpeg", (".jpg", ".jpeg")),
        Format("png", "image", "image/png", (".png",)),
        Format("webp", "image", "image/webp", (".webp",)),
        Format("gif", "image", "image/gif", (".gif",)),
        Format("bmp", "image", "image/bmp", (".bmp",)),
        Format("tiff", "image", "image/tiff", (".tif", ".tiff")),
        Format("heic", "image", "image/heic", (".heic", ".heif")),
        Format("avif", "image", "image/avif", (".avif",)),
        Format("wav", "audio", "audio/wav", (".wav",)),
        Format("mp3", "audio", "audio/mpeg", (".mp3",)),
        Format("m4a", "audio", "audio/mp4", (".m4a",)),
        Format("aac", "audio", "audio/aac", (".aac",)),
        Format("ogg", "audio", "audio/ogg", (".ogg", ".oga", ".opus")),
        Format("flac", "audio", "audio/flac", (".flac",)),
        Format("amr", "audio", "audio/amr", (".amr",)),
        Format("aiff", "audio", "audio/aiff", (".aiff", ".aif")),
        Format("weba", "audio", "audio/webm", (".weba",)),
        Format("mp4", "video", "video/mp4", (".mp4", ".m4v", ".3gp")),
        Format("mov", "video", "video/quicktime", (".mov",)),
        Format("webm", "video", "video/webm", (".webm", ".mkv")),
        Format("avi", "video", "video/x-msvideo", (".avi",)),
        Format("pdf", "document", "application/pdf", (".pdf",)),
        Format("docx", "document", f"{_OFFICE}.wordprocessingml.document", (".docx",)),
        Format("doc", "document", "application/msword", (".doc",)),
        Format("pptx", "document", f"{_OFFICE}.presentationml.presentation", (".pptx",)),
        Format("ppt", "document", "application/vnd.ms-powerpoint", (".ppt",)),
        Format("xlsx", "document", f"{_OFFICE}.spreadsheetml.sheet", (".xlsx", ".xlsm")),
        Format("xls", "document", "application/vnd.ms-excel", (".xls",)),
        Format("odt", "document", f"{_OPEN_DOCUMENT}.text", (".odt",)),
        Format("odp", "document", f"{_OPEN_DOCUMENT}.presentation", (".odp",)),
        Format("ods", "document", f"{_OPEN_DOCUMENT}.spreadsheet", (".ods",)),
        Format("rtf", "document", "application/rtf", (".rtf",)),
        Format("epub", "document", "application/epub+zip", (".epub",)),
        Format("html", "document", "text/html", (".html", ".htm")),
        Format("csv", "document", "text/csv", (".csv", ".tsv")),
        Format("eml", "document", "message/rfc822", (".eml",)),
        Format("text", "document", "text/plain", (".txt", ".md", ".json", ".xml")),
        Format("zip", "file", "application/zip", (".zip",)),
        UNKNOWN,
    )
}
