"""Tracks whether a model writes its reasoning first, with no opening `<think>` tag."""

import logging
from collections.abc import Callable
from typing import Protocol

log = logging.getLogger(__name__)

# A user can ask any model to write the tag. That must not disable streaming permanently.
_MAX_REPLIES_WITHOUT_REASONING = 3


class ThinkingOutcome(Protocol):
    retracted: bool
    closed_reasoning: bool


class ReasoningMode:
    """Whether a model's replies start inside a `<think>` block: configured, or detected."""

    def __init__(self, model_name: str, configured: bool) -> None:
        self._model_name, self._configured = model_name, configured
        self._remaining_replies = 0
        self.on_change: Callable[[bool], None] | None = None
        """Called with the new value when detection changes `reasons_first`."""

    @property
    def reasons_first(self) -> bool:
        return self._configured or self._remaining_replies > 0

    def restore_detection(self) -> None:
        self._remaining_replies = _MAX_REPLIES_WITHOUT_REASONING

    def record_reply(self, thinking: ThinkingOutcome, complete: bool) -> None:
        previous_value = self.reasons_first
        if thinking.retracted and not self.reasons_first:
            log.warning(
                "models.%s: a reply had </think> without <think>, so replies are now buffered "
                "until </think>",
                self._model_name,
            )
        if thinking.retracted or (thinking.closed_reasoning and self.reasons_first):
            self._remaining_replies = _MAX_REPLIES_WITHOUT_REASONING
        elif complete and self._remaining_replies:
            self._remaining_replies -= 1
        if self.on_change and self.reasons_first != previous_value:
            self.on_change(self.reasons_first)
