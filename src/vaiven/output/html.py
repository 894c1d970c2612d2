"""Renders Markdown as safe HTML.

No sanitizer is needed: every tag and attribute is generated here, and all text is escaped. The
result loads no resources and has no `style` attribute, so a strict CSP allows it.
"""

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

from vaiven.output.markdown import parse_markdown

if TYPE_CHECKING:
    from markdown_it.token import Token

_SAFE_URL = re.compile(r"https?://[^/\\]|mailto:|tel:", re.IGNORECASE)
_BARE_URL = re.compile(r"https?://\w(?:[^\s<>\"()\u3000-\u303f\uff00-\uffef]|\([^\s<>\"()]*\))*")
_LANGUAGE = re.compile(r"[\w+#.-]{1,30}", re.ASCII)
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_ALIGNMENT_CLASSES = {"text-align:right": ' class="right"', "text-align:center": ' class="center"'}
_AUTO_DIRECTION_TAGS = {"p", "ul", "ol", "blockquote", "table", "h1", "h2", "h3", "h4", "h5", "h6"}

CODE_END = "</code></pre>"


def render_markdown(text: str) -> str:
    return render_tokens(parse_markdown(text))


def render_tokens(tokens: Sequence[Token]) -> str:
    html = "".join(map(_render_block, tokens))
    # Astral characters become references, so that Python and JavaScript offsets are equal.
    return _ASTRAL.sub(lambda match: f"&#{ord(match[0])};", html)


def _render_block(token: Token) -> str:
    if token.type == "inline":
        return "".join(_render_inline(token.children or ()))
    if token.type in ("fence", "code_block"):
        match = _LANGUAGE.match(token.info.strip())
        language = f' data-language="{match[0]}"' if match else ""
        return f'<pre{language}><code tabindex="0">{_escape_text(token.content)}{CODE_END}'
    if token.hidden:
        return ""
    return f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}{_render_attributes(token)}>"


def _render_attributes(token: Token) -> str:
    # `dir="auto"` ignores children that have their own `dir`, so only top-level blocks get it.
    attributes = ' dir="auto"' if token.level == 0 and token.tag in _AUTO_DIRECTION_TAGS else ""
    if token.tag == "table":
        attributes += ' tabindex="0"'
    for name in ("start", "value"):
        if name in token.attrs:
            attributes += f' {name}="{int(token.attrs[name])}"'
    return attributes + _ALIGNMENT_CLASSES.get(str(token.attrs.get("style")), "")


def _render_inline(tokens: Sequence[Token]) -> Iterator[str]:
    closing_tags: list[str] = []
    for token in tokens:
        match token.type:
            case "link_open":
                opening_tag = (
                    "" if any(closing_tags) else _render_link_tag(str(token.attrs["href"]))
                )
                closing_tags.append(opening_tag and "</a>")
                yield opening_tag
            case "link_close":
                yield closing_tags.pop()
            case "image":
                yield _render_image(token, in_link=any(closing_tags))
            case "code_inline":
                yield f"<code>{_escape_text(token.content)}</code>"
            case "softbreak" | "hardbreak":
                yield "<br>"
            case _ if token.nesting:
                yield f"<{'/' * (token.nesting < 0)}{token.tag}>"
            case _:
                yield _escape_text(token.content) if closing_tags else _linkify_text(token.content)


def _render_link_tag(url: str, attributes: str = "") -> str:
    if not _SAFE_URL.match(url):
        return ""
    return f'<a href="{escape(url)}"{attributes} target="_blank" rel="noopener noreferrer">'


def _render_image(token: Token, in_link: bool) -> str:
    """Render an image as a link: fetching a model-written URL could exfiltrate the conversation."""
    url = str(token.attrs["src"])
    alt_text = _escape_text("".join(child.content for child in token.children or ()))
    if in_link or not url.lower().startswith("http"):
        return alt_text
    opening_tag = _render_link_tag(url, ' class="image"')
    return f"{opening_tag}{alt_text or _escape_text(url)}</a>" if opening_tag else alt_text


def _linkify_text(text: str) -> str:
    fragments, offset = [], 0
    for match in _BARE_URL.finditer(text):
        url = match[0].rstrip(".,;:!?'*_]»”’")
        fragments += [
            _escape_text(text[offset : match.start()]),
            _render_link_tag(url),
            _escape_text(url),
            "</a>",
        ]
        offset = match.start() + len(url)
    return "".join([*fragments, _escape_text(text[offset:])])


def _escape_text(text: str) -> str:
    return escape(text, quote=False)
