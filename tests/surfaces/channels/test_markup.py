import pytest

from tests.support.app_server import get_utf16_length
from vaiven.surfaces.channels.markup import TELEGRAM, split_markdown
from vaiven.surfaces.channels.whatsapp.markup import WHATSAPP


@pytest.mark.parametrize(
    ("markdown", "telegram", "whatsapp"),
    [
        ("2*3 and -4.7 <b>", "2*3 and -4.7 &lt;b&gt;", "2*3 and -4.7 <b>"),
        ("```py\na<b\n```", '<pre><code class="language-py">a&lt;b</code></pre>', "```a<b```"),
        ("**a** __init__", "<b>a</b> __init__", "*a* `__init__`"),
        ("**2*3** *x*", "<b>2*3</b> <i>x</i>", "2*3 _x_"),
        ("**注意：**请", "<b>注意：</b>请", "注意：请"),
        ("~5 or ~~6~~", "~5 or <s>6</s>", "`~5` or ~6~"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>", "> a\n\n> b"),
        ("3. a\n   - b\n4. c", "3. a\n    • b\n4. c", "3. a\n    • b\n4. c"),
        ("[call](tel:555)", "call (555)", "call (555)"),
        ("|a|b|\n|-|-|\n|1|22|", "<pre>a  b\n1  22</pre>", "```a  b\n1  22```"),
        (f"|a|b|\n|-|-|\n|1|{'x' * 40}|", f"<b>a: </b>1\n<b>b: </b>{'x' * 40}", None),
    ],
)
def test_each_construct(markdown, telegram, whatsapp):
    assert [chunk.markup for chunk in split_markdown(markdown, TELEGRAM)] == [telegram]
    assert not whatsapp or [chunk.markup for chunk in split_markdown(markdown, WHATSAPP)] == [
        whatsapp
    ]


@pytest.mark.parametrize("dialect", [TELEGRAM, WHATSAPP], ids=["telegram", "whatsapp"])
@pytest.mark.parametrize(
    "markdown",
    [
        "🚲" * 5000,
        "```\n" + "🚲 & <code>\n" * 900 + "```",
        "> **🚲**\n" * 2000,
        f"[{'🚲 ' * 3000}](https://a.example/{'b' * 1900})",
    ],
    ids=["one word", "code", "quoted lines", "link"],
)
def test_no_chunk_is_too_long_and_nothing_is_lost(markdown, dialect):
    message_chunks = split_markdown(markdown, dialect)
    counted_texts = [
        chunk.markup if dialect.counts_markup else chunk.plain_text for chunk in message_chunks
    ]
    assert 2000 < max(map(get_utf16_length, counted_texts)) <= 4096
    assert sum(chunk.markup.count("🚲") for chunk in message_chunks) == markdown.count("🚲")
