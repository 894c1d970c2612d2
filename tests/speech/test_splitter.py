import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaiven.speech.splitter import FIRST_CHUNK_LENGTH, MAX_CHUNK_LENGTH, ChunkSplitter

OPENING = "This opening sentence buys us some time."


def split_deltas(*deltas):
    splitter = ChunkSplitter()
    return [chunk for delta in deltas for chunk in splitter.feed(delta)] + splitter.finish()


def test_the_first_clause_comes_out_as_soon_as_it_exists():
    splitter = ChunkSplitter()
    assert splitter.feed("Of course,") == []
    assert splitter.feed(" I") == ["Of course,"]
    assert splitter.feed(" can help with that. Later, clauses stay") == ["I can help with that."]
    assert splitter.finish() == ["Later, clauses stay"]


def test_a_lone_first_word_is_said_with_its_clause():
    assert split_deltas(*"No, we are closed, sorry.") == ["No, we are closed,", "sorry."]
    assert split_deltas(*"No,") == ["No,"]


@pytest.mark.parametrize(
    "sentence",
    [
        "It costs 3.50 euros.",
        "Ask Dr. Smith or J. K. Jones.",
        "It was -4.7 outside.",
        "2*3 and 4*5 or 2 * 3 or 2**8.",
        "Pay $5 or $10.",
        "We sold 1,200 in the U.S. last year.",
        "Come at 10:30 on May 5, 2027.",
        "Ask ana_b@shop.com about snake_case.",
        "If a < b and c > d then stop.",
        "价格是3.50元。",
        "42",
    ],
)
def test_numbers_and_abbreviations_are_not_split(sentence):
    assert split_deltas(*sentence) == [sentence]
    assert split_deltas(f"{OPENING} {sentence} ") == [OPENING, sentence]


@pytest.mark.parametrize(
    ("markdown", "expected_chunks"),
    [
        ("## A **bold, _new_** ~~old~~ day", ["A bold,", "new old day"]),
        (
            "See [our full, long guide](https://a.example/x_y.html) now",
            ["See our full, long guide now"],
        ),
        (f"See [it](https://a.example/{'x' * 900}) now", ["See it now"]),
        ("Go to https://a.example/b?c=1. Or <https://b.example> then", ["Go to.", "Or then"]),
        ("![a chart](chart.png) Done[^1]", ["Done"]),
        ("Set `max_size` with `f(x, y); g()` now", ["Set max_size with now"]),
        ("Run:\n```sh\nrm. it\n\n~~~\n```\nDone", ["Run:", "Done"]),
        ("Run:\r\n~~~ sh\r\ncode\r\n~~~\r\nDone", ["Run:", "Done"]),
        ("1. Run\n   ````\n   ```\n   code\n   ````\n2. Stop", ["1. Run", "2. Stop"]),
        ("Run\n```\nnever closed", ["Run"]),
        ("Run\n\n    code\n    more\n\nDone", ["Run", "Done"]),
        ("- one\n\n    more\n- [x] two\n> * three\n\n---\n", ["one", "more", "two", "three"]),
        ("| Part | Price |\n|:--|--:|\n| Bell | -3 |", ["Part,", "Price,", "Bell,", "-3,"]),
        ("One<br>two &amp; \\[three\\]", ["One two & [three]"]),
        ("Great 🎉👍🏽!\n❤️\n...\n7", ["Great !", "7"]),
        ("你好，这是**重点**。好吗？好", ["你好，", "这是重点。", "好吗？", "好"]),
        ("A stray [ or ` mark", ["A stray [ or mark"]),
    ],
)
def test_words_are_read_and_markdown_is_not(markdown, expected_chunks):
    assert split_deltas(markdown) == expected_chunks


@pytest.mark.parametrize("text", ["word " * 500, "字" * 1000, "x" * 5000, "[ " + "word " * 500])
def test_chunks_are_capped_and_nothing_is_lost(text):
    chunks = split_deltas(text)
    assert max(map(len, chunks)) <= MAX_CHUNK_LENGTH
    assert "".join(chunks).replace(" ", "") == text.replace(" ", "")


def test_playback_never_underruns():
    """At 120 characters written and 15 spoken a second, and synthesis at a tenth of real time."""
    text = "Yes, " + "the rear wheel of that bicycle is made by hand and " * 20
    splitter, ready_time, playback_end = ChunkSplitter(), 0.0, None
    for index, character in enumerate(text):
        for chunk in splitter.feed(character):
            ready_time = max(ready_time, index / 120) + len(chunk) / 150
            assert playback_end is None or ready_time <= playback_end
            # The shortest clip that a voice makes, with its pause, lasts about 0.7 s.
            playback_end = (playback_end or ready_time) + max(0.7, len(chunk) / 15)
    assert playback_end > 50
    assert len(split_deltas(text[5:])[0]) <= FIRST_CHUNK_LENGTH


FRAGMENTS = st.sampled_from(
    [*" \n.,*_`[]()|#-3好。", "Dr.", "word ", "3.50", "```", "http://a.b/c", "    ", "<br>", "🎉"]
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.lists(FRAGMENTS | st.text(max_size=3), max_size=6).map("".join), max_size=30))
def test_token_boundaries_change_nothing(deltas):
    text = "".join(deltas)
    chunks = split_deltas(text)
    assert split_deltas(*deltas) == split_deltas(*text) == chunks
    assert all(any(character.isalnum() for character in chunk) for chunk in chunks)


def test_a_sentences_last_word_is_not_left_by_itself():
    sentence = "No, this isn't part of your testing routine."
    assert len(sentence) > FIRST_CHUNK_LENGTH
    assert split_deltas(*sentence) == [sentence]
