import pytest

SPANISH = "El niño comió paella en Málaga"


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.csv", "a.html"])
def test_an_existing_replacement_character_is_reported(extract_content, name):
    extraction = extract_content(name, f"Notes\nit\ufffds\n{SPANISH}".encode())
    assert "it\ufffds" in extraction.text and SPANISH in extraction.text
    (notice,) = extraction.notices
    assert notice.code == "text_damaged" and "line 2" in notice.message


@pytest.mark.parametrize(
    "text", ["ñu, búho, león, pingüino y ñandú", "今日は良い天気ですね", "Счёт оплачен"]
)
def test_utf8_cut_inside_a_character_keeps_the_rest(extract_content, text):
    extraction = extract_content("cut.txt", text.encode()[:-1])
    assert extraction.text == f"{text[:-1]}\ufffd"
    assert [notice.code for notice in extraction.notices] == ["text_damaged"]


def test_an_email_with_a_stray_byte_keeps_its_declared_charset(extract_content):
    headers = b"From: a@example.org\nContent-Type: text/plain; charset=utf-8\n\n"
    extraction = extract_content("a.eml", headers + SPANISH.encode() + b"\x92")
    assert extraction.text.endswith(f"{SPANISH}\ufffd")
    assert [notice.code for notice in extraction.notices] == ["text_damaged"]


@pytest.mark.parametrize(
    "charset_parameter", [b"", b"; charset=us-ascii", b"; charset=unknown-8bit"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_email_that_names_no_charset_keeps_its_accents(
    extract_content, charset_parameter, encoding
):
    headers = b"From: a@example.org\nContent-Type: text/plain" + charset_parameter + b"\n\n"
    assert extract_content("a.eml", headers + SPANISH.encode(encoding)).text.endswith(SPANISH)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        # In each, some neighbouring bytes happen to be a UTF-8 character.
        ("Le mot «CAFÉ» est écrit à côté de l'entrée", "cp1252"),
        ("明日の会議は東京の本社で行います。資料を準備してください。", "cp932"),
        ("这是一份关于自行车销售的季度报告", "gb18030"),
        ("明日の会議は東京の本社で行います。胃の検査は来週です。", "utf-16"),
    ],
    ids=lambda value: value[:8],
)
def test_another_encoding_is_not_taken_for_utf8(extract_content, text, encoding):
    extraction = extract_content("a.txt", text.encode(encoding))
    assert (extraction.text, extraction.notices) == (text, ())
