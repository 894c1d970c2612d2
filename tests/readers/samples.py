"""Builders of small sample files."""

import io
import zipfile

from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfgen.canvas import Canvas


def build_zip(members, compression=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def draw_text_image(lines, size=(640, 320), mode="RGB", background="white", foreground="black"):
    """Draw `lines`, which maps (x, y) positions to text, on a new image."""
    image = Image.new(mode, size, background)
    for position, text in lines.items():
        ImageDraw.Draw(image).text(position, text, foreground, ImageFont.load_default(26))
    return image


def encode_image(image, image_format, **options):
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()


def build_pdf(*pages):
    """Build a PDF. Each of `pages` is a line of text, or a function that draws on the canvas."""
    output = io.BytesIO()
    canvas = Canvas(output)
    for page in pages:
        page(canvas) if callable(page) else canvas.drawString(72, 700, page)
        canvas.showPage()
    canvas.save()
    return output.getvalue()


def build_open_document(kind, body, styles="", files=None):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "style")
    )
    namespaces += (
        ' xmlns:draw="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"'
        ' xmlns:presentation="urn:oasis:names:tc:opendocument:xmlns:presentation:1.0"'
        ' xmlns:svg="urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0"'
        ' xmlns:xlink="http://www.w3.org/1999/xlink"'
    )
    content = (
        f"<office:document-content {namespaces}><office:automatic-styles>{styles}"
        f"</office:automatic-styles><office:body><office:{kind}>{body}</office:{kind}>"
        "</office:body></office:document-content>"
    )
    mimetype = f"application/vnd.oasis.opendocument.{kind}"
    return build_zip({"mimetype": mimetype, "content.xml": content, **(files or {})})
