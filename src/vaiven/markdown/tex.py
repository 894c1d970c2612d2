"""Finds TeX formulas in text, and converts them to linear notation: `\\frac{a+b}{2}` to `(a+b)/2`.

The conversion is lossless: an unknown command keeps its name and its arguments.
"""

import re
import unicodedata
from collections import deque
from typing import NamedTuple

DISPLAY_DELIMITERS = {"$$": "$$", "\\[": "\\]"}

_MAX_FORMULA_CHARACTERS = 4000
_MAX_BRACE_DEPTH = 30
_MAX_PENDING_DOLLAR_SIGNS = 8  # Bounds the work that `has_open_formula` repeats for each word.
_OPENER = re.compile(r"\\[(\[]|(?<![$\\])\$\$(?!\$)|(?<![A-Za-z\d$\\])\$(?![\s$])")
_CLOSERS = {
    "\\(": re.compile(r"((?:[^\\]|\\[^()])*+)\\\)"),
    "\\[": re.compile(r"((?:[^\\]|\\[^\[\]])*+)\\\]"),
    "$$": re.compile(r"((?:[^\\$]|\\.)*+)\$\$(?!\$)", re.DOTALL),
    # The last lookahead excludes the currency in `R$ 5`.
    "$": re.compile(r"((?:[^\\$\n`]|\\.)*+)(?<!\s)\$(?![A-Za-z\d$])(?!(?<=[A-Z]\$) \d)"),
}
_BRACED = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}"
_UNDELIMITED = re.compile(
    rf"\\(?:[dt]?frac{_BRACED}{_BRACED}|(?:sqrt|boxed|text){_BRACED}"
    r"|(?<!\S\\)(?:times|div|cdot|approx|pm|leq|geq|neq)(?!\S))"
)
_COMMAND = re.compile(r"\\[A-Za-z]+")
_PROSE_WORD = re.compile(
    r"(?<![\w\\{^])(?!(?:sin|cos|tan|log|exp|lim|max|min|mod)\b)"
    r"(?:[^\W\d_]{3,}|or|to|is|of|at|in|vs|ou|et)(?![\w({^])|[\u3000-\u9fff]|\*\*"
)
_MATH_SYNTAX = re.compile(r"[\\^_=<>+*/×÷]")
_AMOUNT_LIST = re.compile(r"[\d.,]+(?:\s*[-–,;]\s*[\d.,]+)+|.*[-–(,/+*=]")
_TOKEN = re.compile(r"\\(?:begin|end)\{[^{}]*\}(?:\{[lcr| ]+\})?|\\[A-Za-z]+|\\.|.", re.DOTALL)
_ATOM = re.compile(r"√?(?:\d[\d.,]*|[^\W\d_]+)|\([^()]*\)")

_SYMBOLS = dict(
    entry.split(":")
    for entry in """times:× cdot:× ast:* div:÷ pm:± mp:∓ le:≤ leq:≤ leqslant:≤ ge:≥ geq:≥ geqslant:≥
    lt:< gt:> ne:≠ neq:≠ approx:≈ sim:~ equiv:≡ propto:∝ infty:∞ to:→ rightarrow:→ leftarrow:←
    Rightarrow:⇒ implies:⇒ iff:⇔ Leftrightarrow:⇔ sum:∑ prod:∏ int:∫ partial:∂ nabla:∇ in:∈ notin:∉
    subset:⊂ subseteq:⊆ cup:∪ cap:∩ emptyset:∅ forall:∀ exists:∃ angle:∠ perp:⊥ circ:∘ degree:°
    dots:… ldots:… cdots:… prime:′ mid:| vert:| lvert:| rvert:| langle:⟨ rangle:⟩ lfloor:⌊ rfloor:⌋
    lceil:⌈ rceil:⌉ lambda:λ Lambda:Λ varepsilon:ε varphi:φ euro:€ pounds:£""".split()  # noqa: SIM905
) | dict.fromkeys([",", ";", ":", " ", "\n", "quad", "qquad"], " ")
_LAYOUT_COMMAND = re.compile(
    r"left|right|[bB]igg?[lr]?|(?:display|text)style|(?:no)?limits|hline|!"
)
_STYLE_COMMAND = re.compile(r"text(?:bf|it|rm|tt)?|math(?:bf|it|rm|bb|cal|sf)|operatorname|boxed")


class Formula(NamedTuple):
    source: str
    end: int


def match_formula(text: str, start: int, end: int) -> Formula | None:
    """Match a formula at `start`, rejecting prices, shell variables and escaped brackets."""
    end = min(end, start + _MAX_FORMULA_CHARACTERS)
    if undelimited := _UNDELIMITED.match(text, start, end):
        return Formula(undelimited[0], undelimited.end())
    opener = _OPENER.match(text, start, end)
    body = _CLOSERS[opener[0]].match(text, opener.end(), end) if opener else None
    if opener and body and _is_formula(opener[0], body[1]):
        return Formula(body[1], body.end())
    return None


def has_open_formula(text: str) -> bool:
    """Return whether more input could complete a formula that starts in `text`."""
    if text.count("$") > _MAX_PENDING_DOLLAR_SIGNS:
        return False
    index = 0
    while opener := _OPENER.search(text, index):
        if formula := match_formula(text, opener.start(), len(text)):
            index = formula.end
            continue
        index, body = opener.end(), text[opener.end() :]
        if _CLOSERS[opener[0]].match(body):
            continue
        is_prose = "$" in body or _PROSE_WORD.search(body) or body.endswith((".", "!", "?"))
        if _COMMAND.search(body) or not is_prose:
            return True
    return _COMMAND.search(text, index) is not None and text.count("{") > text.count("}")


def convert_to_text(source: str) -> str:
    text = _convert_group(deque(_TOKEN.findall(source)), 0)
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return "\n".join(filter(None, lines))


def _is_formula(opener: str, body: str) -> bool:
    if _COMMAND.search(body):
        return True
    if not any(map(str.isalnum, body)):
        return False
    if opener == "$":
        return not (_PROSE_WORD.search(body) or _AMOUNT_LIST.fullmatch(body))
    if _MATH_SYNTAX.search(body):
        return True
    return not _PROSE_WORD.search(body) and (opener != "\\[" or body != body.strip())


def _convert_group(tokens: deque[str], depth: int, closer: str = "}") -> str:
    fragments: list[str] = []
    cell_separator = " "
    while tokens and ((token := tokens.popleft()) != closer or depth == 0):
        if token.startswith(("\\begin{", "\\end{")):
            is_aligned = token.startswith("\\end") or "align" in token
            cell_separator = " " if is_aligned else ", "
        elif token == "&":
            fragments.append(cell_separator)
        elif fragment := _convert_token(token, tokens, depth, fragments[-1] if fragments else ""):
            # A space is appended to its predecessor, which stays visible to the next token.
            fragments.append(
                fragments.pop() + fragment
                if fragment == " " and _ends_word(fragments)
                else fragment
            )
    return "".join(fragments)


def _ends_word(fragments: list[str]) -> bool:
    return bool(fragments) and not fragments[-1].endswith(" ")


def _convert_token(token: str, tokens: deque[str], depth: int, previous: str) -> str:
    if depth >= _MAX_BRACE_DEPTH:
        return token
    if token == "{":
        return _convert_group(tokens, depth + 1)
    if token in "^_" and tokens and tokens[0].startswith(("{", "\\")):
        script = _convert_argument(tokens, depth)
        return (
            "°"
            if script == "∘"
            else token + _parenthesize_operand(script, _is_followed_by_operand(tokens))
        )
    if token in ("~", "\n"):
        return " "
    if len(token) == 1:
        return token
    name = token[1:]
    if name in ("frac", "dfrac", "tfrac", "cfrac"):
        fraction = "/".join(
            _parenthesize_operand(_convert_argument(tokens, depth)) for _ in range(2)
        )
        if previous.rstrip().endswith(("÷", "/")) or _is_followed_by_operand(tokens):
            fraction = f"({fraction})"
        return f" {fraction}" if previous[-1:].isalnum() else fraction
    if name == "sqrt":
        return _convert_root(tokens, depth)
    if _STYLE_COMMAND.fullmatch(name):
        return _convert_argument(tokens, depth)
    if _LAYOUT_COMMAND.fullmatch(name):
        if name in ("left", "right") and tokens and tokens[0] == ".":
            tokens.popleft()
        return ""
    return _get_symbol(name) or _convert_unknown_command(name, tokens, depth, previous)


def _convert_root(tokens: deque[str], depth: int) -> str:
    if tokens and tokens[0] == "[":
        tokens.popleft()
        degree = _parenthesize_operand(_convert_group(tokens, depth + 1, "]"))
        return f"{_parenthesize_operand(_convert_argument(tokens, depth))}^(1/{degree})"
    radicand = _convert_argument(tokens, depth)
    return "√" + _parenthesize_operand(radicand, _is_followed_by_operand(tokens))


def _convert_unknown_command(name: str, tokens: deque[str], depth: int, previous: str) -> str:
    arguments = []
    while tokens and tokens[0] == "{":
        arguments.append(_convert_argument(tokens, depth))
    prefix = " " if previous[-1:].isalnum() else ""
    if arguments:
        return f"{prefix}{name}({', '.join(arguments)})"
    return prefix + name + (" " if tokens and tokens[0] not in "(^_" else "")


def _convert_argument(tokens: deque[str], depth: int) -> str:
    while tokens and tokens[0].isspace():
        tokens.popleft()
    return _convert_token(tokens.popleft(), tokens, depth + 1, "") if tokens else ""


def _get_symbol(name: str) -> str | None:
    if name in _SYMBOLS or not name.isalpha():
        return "\n" if name == "\\" else _SYMBOLS.get(name, name)
    case = "CAPITAL" if name[0].isupper() else "SMALL"
    try:
        return unicodedata.lookup(f"GREEK {case} LETTER {name.upper()}")
    except KeyError:
        return None


def _is_followed_by_operand(tokens: deque[str]) -> bool:
    return bool(tokens) and (tokens[0].isalnum() or tokens[0] in ("^", "(", "\\pi", "\\sqrt"))


def _parenthesize_operand(text: str, is_required: bool = False) -> str:
    text = text.strip()
    return text if _ATOM.fullmatch(text) and not is_required else f"({text})"
