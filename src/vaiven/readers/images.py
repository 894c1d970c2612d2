"""Images: OCR text, and a description if a vision model is configured."""

from PIL import Image

from vaiven.core.errors import ServiceError
from vaiven.core.parts import Notice
from vaiven.readers.base import Job, Reading, build_limit_error, format_count
from vaiven.readers.image_decoding import ImageFile, downscale_image, encode_image, remove_alpha
from vaiven.readers.limits import MAX_OCR_PAGES
from vaiven.readers.ocr import recognize_text

_MAX_VISION_SIDE = 1536

_NO_TEXT = Notice(
    "image_not_understood", "No text was found in the image, and only its text can be read."
)
_OCR_INCOMPLETE = Notice("text_not_recognised", "Some text in the image could not be read.")
_DESCRIPTION_FAILED = Notice("description_failed", "The image could not be described.")
_FIRST_FRAME_ONLY = Notice("first_frame_only", "Only the first frame of the animation was read.")
_OCR_LIMIT_REACHED = Notice(
    "ocr_limit", f"Not read: the limit is {MAX_OCR_PAGES} scanned pages or images."
)


def read_image(job: Job) -> Reading:
    image_file = ImageFile(job.path)
    if image_file.page_count > MAX_OCR_PAGES:
        raise build_limit_error(f"The image has more than {MAX_OCR_PAGES} pages.")
    texts, notices = [], []
    for index in range(image_file.page_count):
        page = image_file.decode_page(index)
        job.progress(index, image_file.page_count)
        text, page_notices = extract_image(job, page)
        texts.append(f"[Page {index + 1}]\n{text}" if image_file.page_count > 1 else text)
        notices += page_notices
    if image_file.is_animated:
        texts.append(f"({_FIRST_FRAME_ONLY.message})")
        notices.append(_FIRST_FRAME_ONLY)
    is_multipage = image_file.page_count > 1
    extent = (
        format_count(image_file.page_count, "page")
        if is_multipage
        else "{} × {} pixels".format(*image_file.size)
    )
    unique_notices = tuple(dict.fromkeys(notices))
    return Reading(
        "\n\n".join(texts), extent, image_file.page_count if is_multipage else None, unique_notices
    )


def extract_image(job: Job, image: Image.Image) -> tuple[str, list[Notice]]:
    """Return an image's text and notices. The text includes the notices, so it is never empty."""
    if job.allowance.ocr_pages <= 0:
        text, notices = "", [_OCR_LIMIT_REACHED]
    else:
        job.allowance.ocr_pages -= 1
        text, notices = job.run_step(lambda: _analyze_image(job, image))
        if not text and not notices:
            notices = [_DESCRIPTION_FAILED if job.describe else _NO_TEXT]
    return "\n".join([text, *(f"({notice.message})" for notice in notices)]).strip(), notices


def extract_frame_text(job: Job, image: Image.Image) -> str:
    """Return the OCR text and description of a video frame, or "" if it has neither."""
    return job.run_step(lambda: _analyze_image(job, remove_alpha(image)))[0]


def is_blank(image: Image.Image) -> bool:
    levels = [level for level, count in enumerate(image.convert("L").histogram()) if count]
    return levels[-1] - levels[0] < 8


def _analyze_image(job: Job, image: Image.Image) -> tuple[str, list[Notice]]:
    text, is_complete = ("", True) if is_blank(image) else recognize_text(image)
    notices = [] if is_complete else [_OCR_INCOMPLETE]
    if job.describe is None:
        return text, notices
    try:
        description = job.describe(
            encode_image(downscale_image(image, _MAX_VISION_SIDE), "jpeg")
        ).strip()
    except ServiceError:
        if not text:
            raise
        return text, [*notices, _DESCRIPTION_FAILED]
    sections = (("Description", description), ("Text in the image", text))
    return "\n\n".join(f"{title}:\n{body}" for title, body in sections if body), notices
