"""The reasoning that a server requires in later requests, beside the tool calls that it led to."""

from collections.abc import Iterable
from typing import Any

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")

_STREAMED_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ReasoningReplay:
    """Each server gets its reasoning back in the field in which it sent it."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {}
        self._details: list[tuple[dict[str, Any], list[str]]] = []

    def add_text(self, field_name: str, text: str) -> None:
        self._texts.setdefault(field_name, []).append(text)

    def add_details(self, deltas: Iterable[Any]) -> None:
        """OpenRouter streams a block as deltas of one type. A signature ends the block."""
        for delta in (delta for delta in deltas if isinstance(delta, dict)):
            key = _STREAMED_KEYS.get(str(delta.get("type")))
            last = self._details[-1][0] if self._details else {}
            if not key or last.get("type") != delta["type"] or last.get("signature"):
                self._details.append(({}, []))
            block, fragments = self._details[-1]
            block.update({name: value for name, value in delta.items() if value is not None})
            if key:
                fragments.append(str(delta.get(key) or ""))

    def build_message_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {name: "".join(parts) for name, parts in self._texts.items()}
        if self._details:
            fields.pop("reasoning", None)  # It repeats the details' text.
            fields["reasoning_details"] = [
                block | {_STREAMED_KEYS[block["type"]]: "".join(fragments)} if fragments else block
                for block, fragments in self._details
            ]
        return fields
