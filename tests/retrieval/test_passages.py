import re
from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaiven.retrieval.passages import (
    GAP,
    estimate_tokens,
    get_text_page,
    search_text,
    shorten_text,
)

FILLER = "The committee reviewed the usual matters of the day and agreed to meet again. " * 12
HEADER = "| Id | Customer | Total |\n|---|---|---|\n"
SHEET = f"[Sheet: Orders]\n{HEADER}" + "\n".join(
    f"| {n} | Customer {n % 97} | {n * 7:,}.50 |" for n in range(1, 20_001)
)


def build_book(facts):
    return "\n\n".join(f"[Page {n}]\n{FILLER}\n{facts.get(n, '')}" for n in range(1, 301))


def test_a_text_that_fits_is_untouched():
    assert shorten_text(" short\n", "anything", 100) == " short\n"
    assert get_text_page("short", 1, 100) == ("short", 1)


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("The vault code is 4417.", "What is the vault code?"),
        ("La garantía dura un AÑO.", "cuanto dura la garantia"),
        ("All deliveries were cancelled.", "who did the delivery cancelling?"),
        ("Invoice INV-2024-0042 is unpaid.", "inv-2024-0042"),
        ("The fee was $1,234,567.", "1234567"),
        ("保险箱的密码是四四一七。", "密码是什么？"),
        ("金庫の暗証番号はＡＢ１２です。", "暗証番号を教えて"),
        ("금고의 비밀번호는 4417입니다.", "비밀번호가 뭐예요?"),
        ("Пароль от сейфа изменён.", "какой пароль?"),
        ("Nothing special.", "What does page 211 end with?"),
    ],
)
def test_the_matching_passage_is_kept_under_its_page(fact, question):
    shortened = shorten_text(build_book({211: fact}), question, 2000)
    assert fact in shortened
    assert re.findall(r"\[Page (\d+)\]", shortened[: shortened.index(fact)])[-1] == "211"


def test_a_summary_gets_the_whole_in_order_and_uses_the_budget():
    shortened = shorten_text(build_book({300: "The end."}), "summarise this", 3000)
    pages = [int(number) for number in re.findall(r"\[Page (\d+)\]", shortened)]
    assert pages == sorted(pages) and pages[0] == 1 and shortened.endswith("The end.")
    assert max(b - a for a, b in pairwise(pages)) < 50
    assert GAP in shortened and 2500 < estimate_tokens(shortened) <= 3000


def test_a_row_comes_whole_with_its_sheet_and_header():
    passages = search_text(SHEET, "order 15321", 700)
    assert passages.startswith(f"{GAP}\n[Sheet: Orders]\n{HEADER}| ")
    assert "\n| 15321 | Customer 92 | 107,247.50 |\n" in passages
    assert search_text(SHEET, "zebra", 700) == ""


@pytest.mark.parametrize("extra_row_count", range(8))
def test_a_table_is_never_shown_under_the_header_of_the_one_before(extra_row_count):
    other_header = "| Tool | Shelf |\n|---|---|\n"
    rows = "".join(f"| saw {n} | top |\n" for n in range(60))
    text = HEADER + "| 1 | Ann | 2 |\n" * (40 + extra_row_count) + f"\n{other_header}{rows}"
    for query, budget in product(("tool", "saw 1"), range(200, 700, 50)):
        passages = search_text(text, query, budget)
        assert f"{HEADER}| Tool" not in passages
        assert "| saw" not in passages or other_header in passages[: passages.index("| saw")]


def test_a_passage_in_an_archive_names_its_file():
    text = f"[File: a.pdf]\n{build_book({})}\n\n[File: b.pdf]\n{build_book({7: 'A zebra.'})}"
    assert "[File: b.pdf]\n[Page 7]\n" in search_text(text, "zebra", 1000)


def test_pages_hold_every_row_once():
    sheet = SHEET[: SHEET.index("| 1001 |")]
    page_count = get_text_page(sheet, 1, 2000)[1]
    slices = [get_text_page(sheet, number, 2000)[0] for number in range(1, page_count + 1)]
    assert all(HEADER in page_text and estimate_tokens(page_text) <= 2000 for page_text in slices)
    assert re.findall(r"^\| (\d+) ", "".join(slices), re.M) == [str(n) for n in range(1, 1001)]
    assert get_text_page(sheet, page_count + 1, 2000) == ("", page_count)


FRAGMENTS = [
    "word ",
    "\n",
    "\n[Page 3]\n",
    HEADER,
    "| 1 | 2 |\n",
    "漢字",
    "😀",
    "x" * 300,
    "\ud800",
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=150), st.text(max_size=20), st.integers(6, 600)
)
def test_nothing_goes_over_budget(fragments, question, budget):
    text = "".join(fragments)
    assert estimate_tokens(shorten_text(text, f"word {question}", budget)) <= budget
    assert estimate_tokens(search_text(text, f"word {question}", budget)) <= budget
    assert estimate_tokens(get_text_page(text, 2, budget)[0]) <= budget


def test_the_estimate_allows_a_token_for_each_digit_and_ideograph():
    assert estimate_tokens("1234567890") >= 10
    assert estimate_tokens("保险箱的密码") >= 6
    assert len(FILLER.split()) < estimate_tokens(FILLER) < len(FILLER) / 2.8
    assert 1 <= estimate_tokens(SHEET * 10) / (10 * estimate_tokens(SHEET)) < 1.1
