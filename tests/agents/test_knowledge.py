"""Knowledge is reloaded when its files change, and excludes their hidden content."""

import io
import os
from pathlib import Path
from zipfile import ZipFile

import pytest
from openpyxl import Workbook
from openpyxl.comments import Comment
from reportlab.pdfgen.canvas import Canvas

from tests.agents.helpers import get_system_prompt, send_and_wait
from tests.support.process import run_vaiven
from vaiven.readers import extract_file

# A DOCX, a PPTX and their LibreOffice conversions. All hidden text starts with SECRET.
FIXTURES = Path(__file__).parents[1] / "readers/fixtures/hidden-content.zip"
DOCUMENT_TEXT = ("costs 400 euros.", "Delivery is free.", "Returns take 30 days.", "| Bell | 5 |")


@pytest.mark.parametrize("extension", ["docx", "doc", "odt", "rtf", "pptx", "ppt", "odp"])
def test_hidden_content_is_left_out_of_knowledge_only(tmp_path, extension):
    with ZipFile(FIXTURES) as archive:
        path = Path(archive.extract(f"hidden.{extension}", tmp_path))
    reading = extract_file(path, path.name, False, visible_only=True)
    is_presentation = extension in ("pptx", "ppt", "odp")

    assert "SECRET" not in reading.text
    assert all(text in reading.text for text in DOCUMENT_TEXT[: 2 if is_presentation else 4])
    expected = "hidden slides, speaker notes" if is_presentation else "comments, hidden text"
    assert [notice.message for notice in reading.notices] == [expected]
    assert extract_file(path, path.name, False).text.count("SECRET") >= 6


async def test_no_hidden_content_or_hint_of_it_reaches_the_model(
    start_conversation, model, tmp_path
):
    workbook = Workbook()
    workbook.active["A1"], workbook.active["A1"].comment = "chain", Comment("SECRET cost", "Sales")
    workbook.save(tmp_path / "parts.xlsx")
    canvas = Canvas(pdf := io.BytesIO())
    canvas.drawString(50, 700, "Open on Sundays")
    canvas.textAnnotation("SECRET note")
    canvas.save()
    (tmp_path / "hours.pdf").write_bytes(pdf.getvalue())
    (tmp_path / "faq.md").write_text("Write `<!-- x -->`.\n<!-- SECRET\nplan -->\nDone.")
    paths = [FIXTURES, *(tmp_path / name for name in ("parts.xlsx", "hours.pdf", "faq.md"))]
    reply = await send_and_wait(await start_conversation(f"knowledge = {list(map(str, paths))}"))

    assert all(
        text in get_system_prompt(model) for text in ("chain", "Sundays", "`<!-- x -->`", "Done.")
    )
    assert not any(text in get_system_prompt(model) for text in ("SECRET", "speaker notes"))
    assert reply.notices == ()


async def test_check_lists_what_is_left_out(model, tmp_path):
    agent = f"[agents.support]\nmodel = 'main'\nknowledge = ['{FIXTURES}']"
    (tmp_path / "vaiven.toml").write_text(model.build_toml("main") + agent)
    output = (await run_vaiven("check", cwd=tmp_path)).stdout
    assert "left out: comments, hidden slides, hidden text, speaker notes" in output


async def test_each_file_follows_its_own_changes(start_conversation, model, tmp_path):
    offer, prices, hours = paths = [tmp_path / f"{name}.txt" for name in "abc"]
    for path, text in zip(paths, ("Half price", "chain 24.90", "Open at nine"), strict=True):
        path.write_text(text)
    chat = await start_conversation(f"knowledge = {list(map(str, paths))}")
    offer.unlink()
    hours.write_text("")
    modified_at = prices.stat().st_mtime_ns
    prices.write_text("chain 19.99")
    os.utime(prices, ns=(modified_at, modified_at))
    await send_and_wait(chat)
    expected = {"Half price": False, "24.90": False, "19.99": True, "Open at nine": True}
    assert {text: text in get_system_prompt(model) for text in expected} == expected

    offer.write_text("Free bell")
    await send_and_wait(chat)
    assert "Free bell" in get_system_prompt(model)
