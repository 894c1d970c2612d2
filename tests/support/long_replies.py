"""Generators of Markdown replies of any length, one for each costly case of streaming rendering."""

from itertools import cycle, islice

_WORDS = ["the", "rear", "wheel", "**needs**", "a", "new", "`tube`", "before", "any", "ride."]


def _build_lines(word_count, words_per_line):
    text = cycle(_WORDS)
    return [" ".join(islice(text, words_per_line)) for _ in range(word_count // words_per_line)]


def _build_article(word_count):
    lines = _build_lines(word_count, 20)
    templates = cycle(["## {}\n\n", "{}\n\n", "{}\n\n", "- {}\n", "- {}\n\n", "```py\n{}\n```\n\n"])
    return "".join(template.format(line) for template, line in zip(templates, lines, strict=False))


REPLY_BUILDERS = {
    "article": _build_article,
    "paragraph": lambda word_count: " ".join(_build_lines(word_count, 10)),
    "list": lambda word_count: "".join(
        f"{n}. {line}\n" for n, line in enumerate(_build_lines(word_count, 10), 3)
    ),
    "loose list": lambda word_count: "".join(
        f"- {line}\n\n" for line in _build_lines(word_count, 10)
    ),
    "table": lambda word_count: (
        "| a | b |\n|---|--:|\n"
        + "".join(f"| {line} | 1 |\n" for line in _build_lines(word_count, 10))
    ),
    "code": lambda word_count: "```py\n" + "\n".join(_build_lines(word_count, 10)) + "\n```\n",
    "quotation": lambda word_count: "".join(f"> {line}\n" for line in _build_lines(word_count, 10)),
}


def split_tokens(text, size=5):
    return [text[offset : offset + size] for offset in range(0, len(text), size)]
