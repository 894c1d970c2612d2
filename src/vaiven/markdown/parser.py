"""CommonMark with tables, strikethrough and TeX. Where markup is ambiguous, it stays text."""

from markdown_it import MarkdownIt

from vaiven.markdown import blocks, emphasis, inline


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return inline.is_link_destination(url) and super().validateLink(url)


def build_parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.inline.ruler.at("emphasis", emphasis.tokenize_delimiter_run)
    parser.inline.ruler.before("escape", "math", inline.tokenize_math)
    parser.inline.ruler.before("escape", "backslash", inline.tokenize_backslash)
    parser.inline.ruler.before("autolink", "tag", inline.tokenize_tag)

    # `alt` lists the blocks that a rule may interrupt, as in markdown-it's own rule table.
    containers = ["paragraph", "reference", "blockquote"]
    rules = parser.block.ruler
    rules.at("table", blocks.parse_table, {"alt": ["paragraph", "reference"]})
    rules.at("blockquote", blocks.parse_blockquote, {"alt": [*containers, "list"]})
    rules.at("list", blocks.parse_list, {"alt": containers})
    rules.after("fence", "calculation", blocks.parse_calculation, {"alt": ["paragraph"]})
    return parser
