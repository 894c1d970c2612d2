"""Withholds the sentences of a reply that name a hidden tool."""

import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse

from vaiven.agents.agent import Agent
from vaiven.engine.delivery.dispatcher import PendingDelivery

_ORDINARY_WORD = re.compile(r"(?:[A-Za-z]-)?(?:[A-Z]?[a-z]+|[A-Z]+)(?:-(?:in|out|up|on|off))?")
"""Such as `stock`, `e-mail` or `check-in`, which an answer may well contain."""
_SENTENCE_END = re.compile(r"(?<![.!?…؟।])[.!?…؟।]++[\"'”’»)*_]*+\s+|[。！？]+\s*")
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|p\. ?ej|z\. ?B|Mrs?|Ms|Dra?|Sra?|Prof|vs|approx)\.$")
"""Only those that never end a sentence, since a missed end would withhold the next one too."""
_ADDRESS = r"(?:https?://|www\.)[!-~]+|(?<![\w.+-])[\w.+-]++@[\w.-]+"


def get_hidden_tool_names(agent: Agent, pending_delivery: PendingDelivery) -> set[str]:
    if not agent.makes_calls:
        return set()
    # The reply's own names add an MCP server's tools, which this node may not have listed.
    kinds = dict.fromkeys(pending_delivery.tool_names, "tool")
    kinds |= {name: tool.kind for name, tool in agent.toolset.known_tools.items()}
    output = agent.settings.output
    is_shown = {"tool": output.show_tool_status, "workflow": output.show_workflow_status}
    return {name for name, kind in kinds.items() if not is_shown[kind]}


def remove_tool_mentions(text: str, tool_names: Iterable[str]) -> str:
    """Remove sentences that mention `tool_names`, or only the names if nothing would remain."""
    identifiers = [
        re.escape(name).replace("_", r"\\?_")
        for name in tool_names
        if re.fullmatch(r"[\w.-]+", name, re.ASCII) and not _ORDINARY_WORD.fullmatch(name)
    ]
    if not identifiers:
        return text
    # An address is matched first and is no mention: `/order-status` may be a page and a tool.
    pattern = re.compile(
        rf"{_ADDRESS}|(?P<name>(?<![a-z\d])(?:{'|'.join(identifiers)})(?![a-z\d]))", re.IGNORECASE
    )

    def has_mention(fragment: str) -> bool:
        return any(match["name"] for match in pattern.finditer(fragment))

    if not has_mention(text):
        return text
    lines = []
    for line in text.split("\n"):
        if not has_mention(line):
            lines.append(line)
            continue
        filtered_line = "".join(filterfalse(has_mention, _split_sentences(line)))
        if line.count("**") % 2 == 0 and filtered_line.count("**") % 2:
            filtered_line = filtered_line.replace("**", "")  # One of a pair was removed.
        if re.search(r"[^\W_]", re.sub(r"^\s*\d+[.)] ", "", filtered_line)):
            lines.append(filtered_line)
    filtered_text = "\n".join(lines).strip()
    return filtered_text or pattern.sub(lambda match: "…" if match["name"] else match[0], text)


def _split_sentences(line: str) -> Iterator[str]:
    start = 0
    for end in _SENTENCE_END.finditer(line):
        if not _ABBREVIATION.search(line, max(start, end.start() - 10), end.start() + 1):
            yield line[start : end.end()]
            start = end.end()
    yield line[start:]
