"""Rendering keeps a reply's meaning on the page, in both apps and in speech."""

import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaiven.output.html import render_markdown
from vaiven.output.incremental_html import IncrementalHtmlRenderer
from vaiven.speech.english.normalization import normalize_text
from vaiven.speech.splitter import ChunkSplitter
from vaiven.surfaces.channels.markup import TELEGRAM, split_markdown
from vaiven.surfaces.channels.whatsapp.markup import WHATSAPP

WHATSAPP_MARKUP = re.compile(r"`+([^`]+)`+|(?<![^\W_])([*_~])(?=\S)([^`\n]*?\S)\2(?![^\W_])")


def get_html_text(html):
    lines = re.sub(r"<br>|</(?:p|li|td|th|h2)>", "\n", html)
    return unescape(re.sub(r"<[^>]*>", "", lines)).removesuffix("\n")


def get_whatsapp_text(markup):
    """Remove the delimiters that WhatsApp hides: pairs at word boundaries, outside code."""
    return WHATSAPP_MARKUP.sub(lambda match: match[1] or get_whatsapp_text(match[3]), markup)


def render_visible_text(markdown):
    whatsapp_chunks = [
        get_whatsapp_text(chunk.markup) for chunk in split_markdown(markdown, WHATSAPP)
    ]
    return {
        "page": get_html_text(render_markdown(markdown)),
        "telegram": "\n".join(
            get_html_text(chunk.markup) for chunk in split_markdown(markdown, TELEGRAM)
        ),
        "whatsapp": "\n".join(whatsapp_chunks),
    }


def render_streamed_text(deltas):
    """Apply every patch but the final one, whose full re-render would hide errors."""
    renderer, html = IncrementalHtmlRenderer(), ""
    for patch in filter(None, map(renderer.feed, deltas)):
        html = html[: patch.keep] + patch.html
    return get_html_text(html)


def split_speech(deltas):
    splitter = ChunkSplitter()
    return [chunk for delta in deltas for chunk in splitter.feed(delta)] + splitter.finish()


@pytest.mark.parametrize(
    "text",
    [
        *("20*30*40 cm", "2*15 + 3*10", "2**3 + 4**5", "x**y + a**b", "width*height*depth"),
        *("(1+2)*(3+4)*(5)", "2*-3*-4", "3*$5 + 2*$4", "5%*2 + 6%*3", "2 *3 + 4* 5"),
        *(
            "长*宽*高",
            "長さ*幅*高さです",
            "20厘米*30厘米*40厘米",
            "__init__ and __FILE__",
            "a.__len__()",
        ),
        *(r"C:\Users\_me", r"C:\Program Files\_old\.git\*.txt", r"\\server\share\_x", r"\d+\.\d+"),
        *("COUNT(*) and SUM(*)", "src/*.py and lib/*.js", "**/*.py or **/*.js", "/* a */ /* b */"),
        *("***-**-1234", "****1234 or 5678****", "/_next/ and /a_/", "$___ or ___%"),
        *("$5 and $10", "$5-$10", "5$+3$=8$", "$5 or US$ 6", "$HOME/$PATH", "$$ or $$$"),
        *(">= 5", "> 5 kg", "+ $5 shipping", "42.", "[2+3](4)", "[Total]: 50"),
        "120\n+ 45\n- 3\n* 2\n-----\n324",
    ],
)
def test_text_that_resembles_markup_is_shown_unchanged(text):
    assert set(render_visible_text(text).values()) == {text}


@pytest.mark.parametrize(
    ("markdown", "expected_html"),
    [
        ("**注意：**请", "<strong>注意：</strong>请"),
        (
            "请**“注意”**了，价格**100**元",
            "请<strong>“注意”</strong>了，价格<strong>100</strong>元",
        ),
        ("**100%**입니다", "<strong>100%</strong>입니다"),
        ("这是*重点*。", "这是<em>重点</em>。"),
        ("**Q1:**5**Q2:**6", "<strong>Q1:</strong>5<strong>Q2:</strong>6"),
        ("**A: **1 **B: **2", "<strong>A: </strong>1 <strong>B: </strong>2"),
        ("**`id`**s", "<strong><code>id</code></strong>s"),
        ("*Model 3* 2024 or *Basic 2* (3)", "<em>Model 3</em> 2024 or <em>Basic 2</em> (3)"),
        ("*So 4* 5 is 20*", "<em>So 4* 5 is 20</em>"),
        ("重要なのは*速度*です", "重要なのは<em>速度</em>です"),
        ("**Note:**text", "<strong>Note:</strong>text"),
        ("**2*3*4** or *5*6*", "<strong>2*3*4</strong> or <em>5*6</em>"),
        ("**x**y** and **5**kg", "<strong>x**y</strong> and <strong>5</strong>kg"),
        ("**$5**-$10", "<strong>$5</strong>-$10"),
        ("**N**ew **Y**ork", "<strong>N</strong>ew <strong>Y</strong>ork"),
        ("un**believ**able", "un<strong>believ</strong>able"),
        ("*yes*/*no* (**$5**)", "<em>yes</em>/<em>no</em> (<strong>$5</strong>)"),
        ("***a*** __b c__ _d_", "<em><strong>a</strong></em> <strong>b c</strong> <em>d</em>"),
        (r"snake\_case \*a\* \[1\] C:\\Users", r"snake_case *a* [1] C:\Users"),
        (r"**C:\temp\**", "<strong>C:\\temp\\</strong>"),
        (r"Done.\* Costs \$5", "Done.* Costs $5"),
        ("a<br>b<BR />10<sup>-5</sup> `<br>`", "a<br>b<br>10⁻⁵ <code>&lt;br&gt;</code>"),
        (r"$\frac{3}{4}$ of \(a_1 * b_1 * c\)", "3/4 of a_1 * b_1 * c"),
        (r"$$\frac{a+b}{2} \div \dfrac12 \le 2\frac{1}{2}$$", "(a+b)/2 ÷ (1/2) ≤ 2 1/2"),
        (r"\[\sqrt{x+1} + \sqrt[3]{8} = 10^{-3}\]", "√(x+1) + 8^(1/3) = 10^(-3)"),
        (r"$\$1{,}200 \times 5\% \text{ tax}$, $90^\circ$", "$1,200 × 5% tax, 90°"),
        (r"$2\sin\theta + \binom{4}{2}$", "2 sin θ + binom(4, 2)"),
        (r"It is \boxed{42}", "It is 42"),
        ("\\[\n5\n- 3\n=\n2\n\\]", "5 - 3 = 2"),
        ("$$\n\\begin{aligned}\na &= 1 \\\\\nb &= 2\n\\end{aligned}\n$$", "a = 1<br>b = 2"),
    ],
)
def test_markup_that_models_write_is_parsed(markdown, expected_html):
    assert render_markdown(markdown) == f'<p dir="auto">{expected_html}</p>'


def test_a_table_keeps_line_breaks_and_surplus_cells():
    markdown = "| a | b |\n|-|-|\n| 1<br>2 | 3 | 4 |"
    assert "<td>1<br>2</td><td>3 | 4</td>" in render_markdown(markdown)
    assert render_visible_text(markdown)["whatsapp"] == "a: 1\n2\nb: 3 | 4"


def test_a_pipe_in_a_code_span_does_not_end_its_table_cell():
    html = render_markdown("| a | b |\n|-|-|\n| `int | None` | 5 |\n| ` | ` |")
    assert "<td><code>int | None</code></td><td>5</td>" in html
    assert "<td>`</td><td>`</td>" in html


@pytest.mark.parametrize("sentence", ["2024 was great", "30-day returns"])
def test_a_quotation_may_start_with_a_number(sentence):
    assert render_markdown(f"> {sentence}").startswith("<blockquote")
    assert split_speech(f"> {sentence}") == [sentence]


def test_list_items_keep_their_numbers():
    assert '<li value="2023">' in render_markdown("2019. Opened\n2023. Moved")
    assert render_visible_text("3. c\n2. b\n1. a")["telegram"] == "3. c\n2. b\n1. a"
    assert render_visible_text("1. a\n1. b")["telegram"] == "1. a\n2. b"


@pytest.mark.parametrize(
    ("markdown", "expected_words"),
    [
        (r"It is $\frac{3}{4}$.", "It is three quarters."),
        (r"So \( x^{2} \geq 9 \) holds", "So x to the power of two at least nine holds"),
        (r"$5 \times 3 = 15$", "five times three equals fifteen"),
        ("Then\n$$\n\\frac{10}{4}\n- 1\n$$\nDone", "Then ten over four minus one Done"),
        ("Use `2*3 + 1`", "Use two times three plus one"),
        ("**Q1:**5**Q2:**6", "Q one: five Q two: six"),
        ("The *iPhone 15* 128 GB", "The iPhone fifteen one hundred twenty-eight gigabytes"),
        ("$5k–$10k", "five thousand dollars to ten thousand dollars"),
        ("10~20 days, ~5 km", "ten to twenty days, about five kilometers"),
        ("10<sup>5</sup>", "ten to the power of five"),
        ("**2*-3** or 2*$5", "two times minus three or two times five dollars"),
        ("> 5 kg\n\n- 3 bells", "greater than five kilograms three bells"),
        ("120\n- 45", "one hundred twenty minus forty-five"),
        ("20厘米*30", "twenty 厘米 times thirty"),
        (f"{'a' * 36} 1 500 €", f"{'a' * 36} one thousand five hundred euros"),
    ],
)
def test_speech_reads_formulas_and_operators(markdown, expected_words):
    assert " ".join(map(normalize_text, split_speech(markdown))) == expected_words


def test_a_price_does_not_delay_speech():
    assert ChunkSplitter().feed("It is $5. Then") == ["It is $5."]


@pytest.mark.parametrize("text", ["${" * 2000 + "x$", "$" + r"\frac" * 700 + "1$"])
def test_deeply_nested_tex_is_rendered(text):
    assert re.search("[x1]", render_markdown(text))


NUMBERS = st.integers(0, 99_999).flatmap(
    lambda value: st.sampled_from([f"{value}", f"{value:,}", f"{value / 100:.2f}"])
)
OPERANDS = st.builds(
    str.format, st.sampled_from(["{}", "{}", "-{}", "${}", "€{}", "{} €", "R${}", "{}%"]), NUMBERS
)
OPERATORS = st.builds(
    str.format, st.sampled_from(["{}", " {} "]), st.sampled_from([*"***+-/×÷^<>", "**"])
)
TERMS = OPERANDS | st.builds("({}{}{})".format, OPERANDS, OPERATORS, OPERANDS)
EQUATIONS = st.builds(
    lambda terms, last, result: f"{''.join(map(''.join, terms))}{last} = {result}",
    st.lists(st.tuples(TERMS, OPERATORS), min_size=1, max_size=4),
    TERMS,
    OPERANDS,
)
CONTEXTS = [
    *("{}", "The total is {}.", "So **{}** in all", "So *{}* in all", "**Total:** {}", "`{}`"),
    *("## Total {}", "- Sum: {}", "> Sum: {}", "| Sum |\n|---|\n| {} |", "合计：{}。"),
    "A long sentence comes first, and it goes on for a while before {} ends it.",
]
REPLIES = st.lists(st.tuples(st.sampled_from(CONTEXTS), EQUATIONS), min_size=1, max_size=4)
OPERATOR_WORDS = {
    "+": "plus",
    "-": "minus",
    "=": "equals",
    "<": "less than",
    ">": "greater than",
    "%": "percent",
    "*×": "times",
    "^": "to the power of",
}


def get_digits_and_operators(text):
    return re.findall(r"\d+(?:[.,]\d+)*|[-+*/×÷^<>=%$€()]", re.sub(r"(?m)^> Sum", "", text))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(REPLIES, st.lists(st.integers(1, 12), min_size=1, max_size=20))
def test_every_surface_keeps_every_digit_and_operator_for_every_chunking(paragraphs, delta_sizes):
    markdown = "\n\n".join(context.format(equation) for context, equation in paragraphs)
    equations = " ".join(equation for _, equation in paragraphs)
    deltas, index = [], 0
    while index < len(markdown):
        size = delta_sizes[len(deltas) % len(delta_sizes)]
        deltas.append(markdown[index : (index := index + size)])
    speech_chunks = split_speech(deltas)
    texts = render_visible_text(markdown)
    texts |= {"streamed page": render_streamed_text(deltas), "speech": " ".join(speech_chunks)}
    expected = get_digits_and_operators(equations)
    for surface, text in texts.items():
        assert get_digits_and_operators(text) == expected, (surface, markdown)

    words = " ".join(map(normalize_text, speech_chunks))
    for operators, word in OPERATOR_WORDS.items():
        expected_count = sum(map(equations.replace("**", "^").count, operators))
        assert len(re.findall(rf"\b{word}\b", words)) == expected_count, (word, words)
    assert not re.search(r"[\d/÷]", words)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(1000, 999_999_999), st.integers(0, 99), st.sampled_from(["€{}", "{} €", "R${}"]))
def test_an_amount_is_spoken_the_same_in_every_notation(units, cents, template):
    english = f"{units:,}.{cents:02}"
    indian = re.sub(r"(?<=\d)(?=(?:\d\d)*\d{3}\.)", ",", f"{units}.{cents:02}")
    separators = [(".", ","), (" ", ","), (" ", "."), ("\u202f", ","), ("'", ".")]
    notations = [
        english.translate({ord(","): group, ord("."): point}) for group, point in separators
    ]
    expected = normalize_text(template.format(english))
    assert expected.startswith(normalize_text(f"{units:,}"))
    for notation in (indian, *notations):
        assert " ".join(map(normalize_text, split_speech(template.format(notation)))) == expected
