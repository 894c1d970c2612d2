import random
import zipfile
from email.message import EmailMessage

import pytest

from tests.readers.samples import build_pdf, build_zip
from vaiven.readers import limits


def test_each_member_is_read_or_named_with_its_cause(extract_content):
    members = {
        "../año/a.pdf": build_pdf("Inside"),
        "inner.zip": build_zip({"b.txt": "Deeper"}),
        "tool.exe": random.Random(1).randbytes(500),
        "cut.pdf": build_pdf("Lost")[:400],
        "__MACOSX/._a.pdf": b"\0\5\26\7",
    }
    extraction = extract_content("bundle.zip", build_zip(members))
    assert extraction.extent == "4 files"
    assert "[File: ../año/a.pdf]\n[Page 1]\nInside" in extraction.text
    assert "[File: b.txt]\nDeeper" in extraction.text
    assert "[File: cut.pdf]\n(Not read. The file is damaged" in extraction.text
    assert [n.message for n in extraction.notices] == [
        "2 files inside not read: tool.exe, cut.pdf."
    ]


def test_nesting_stops_at_its_limit_and_says_so(extract_content):
    data = b"The core"
    for _ in range(limits.MAX_DEPTH):
        data = build_zip({"inner": data})
    assert "The core" in extract_content("a.zip", data).text
    too_deep = extract_content("a.zip", build_zip({"inner": data}))
    assert "The core" not in too_deep.text and "nested inside more than" in too_deep.text


def test_the_limits_count_across_nested_archives(get_refusal_code):
    half_limit_zip = build_zip({str(n): "" for n in range(limits.MAX_MEMBERS // 2 + 1)})
    assert (
        get_refusal_code("a.zip", build_zip({"a.zip": half_limit_zip, "b.zip": half_limit_zip}))
        == "file_too_complex"
    )


def patch_central_directory(data, offset, value):
    start = data.rindex(b"PK\x01\x02") + offset
    return data[:start] + value + data[start + len(value) :]


def test_an_oversized_encrypted_or_missized_member_is_never_unpacked(
    extract_content, get_refusal_code
):
    data = build_zip({"a.txt": "x" * 1000}, zipfile.ZIP_DEFLATED)
    oversized_zip = patch_central_directory(data, 24, (2**31).to_bytes(4, "little"))
    assert get_refusal_code("a.zip", oversized_zip) == "file_too_complex"
    assert (
        get_refusal_code("a.zip", patch_central_directory(data, 8, b"\1")) == "password_protected"
    )
    wrong_size_zip = patch_central_directory(data, 24, (10).to_bytes(4, "little"))
    assert "Not read. The file is damaged" in extract_content("a.zip", wrong_size_zip).text


def test_an_email_gives_one_body_and_every_attachment(extract_content):
    forwarded_message = EmailMessage()
    forwarded_message["From"], forwarded_message["Subject"] = "b@example.com", "Quote"
    forwarded_message.set_content("Forty euros")
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.com", "Envío"
    message.set_content("View this in a browser")
    message.add_alternative("<p>Llega <a href='https://example.com'>mañana</a></p>", "html")
    message.add_attachment(build_pdf("Invoice 9"), "application", "pdf", filename="factura ñ.pdf")
    message.add_attachment(forwarded_message)
    extraction = extract_content("no extension", message.as_bytes())
    assert "Subject: Envío\n\nLlega [mañana](https://example.com)" in extraction.text
    assert "[File: factura ñ.pdf]\n[Page 1]\nInvoice 9" in extraction.text
    assert extraction.text.endswith("Subject: Quote\n\nForty euros")
    assert extraction.extent == "an email with 2 attachments"
    assert (
        extract_content("a.eml", message.as_bytes().replace(b"base64\n", b"base64 \n"))
        == extraction
    )


@pytest.mark.parametrize("compression", ["DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
def test_a_damaged_member_does_not_affect_others_with_any_compression(compression, extract_content):
    members = {"a.txt": " ".join(map(str, range(500))), "b.txt": "Whole"}
    data = build_zip(members, getattr(zipfile, f"ZIP_{compression}"))
    assert "498 499" in extract_content("a.zip", data).text
    text = extract_content("a.zip", data[:45] + b"\xff" * 40 + data[85:]).text
    assert "Not read. The file is damaged" in text
    assert "Whole" in text
