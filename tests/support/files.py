"""Generators of small PDF, image and video files, and a speech sample."""

import io

import av
from PIL import Image, ImageDraw, ImageFont
from reportlab.pdfgen.canvas import Canvas

from tests.support.requirements import require_corpus


def create_pdf(pages):
    canvas = Canvas(buffer := io.BytesIO())
    for page in pages:
        lines = canvas.beginText(50, 780)
        lines.textLines(page)
        canvas.drawText(lines)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def _draw_text(text):
    image = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(image).text((30, 40), text, "black", ImageFont.load_default(64))
    return image


def create_image(text):
    _draw_text(text).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def create_video(text):
    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=5, width=480, height=160)
        for _ in range(5):
            container.mux(stream.encode(av.VideoFrame.from_image(_draw_text(text))))
        container.mux(stream.encode())
    return buffer.getvalue()


def read_speech_wav():
    return (require_corpus("speech") / "librispeech-251-137823-0002.wav").read_bytes()
