"""The ordered steps that a reply's text passes through before the bus, storage and TTS."""

from abc import ABC, abstractmethod

from vaiven.core.errors import ServiceError
from vaiven.core.parts import sanitize_text

MAX_REPLY_CHARACTERS = 2_000_000


class TextProcessor(ABC):
    held_text = ""
    """The tail that `feed` has received and not yet returned."""

    @abstractmethod
    def feed(self, text: str) -> str:
        """Return the text to pass on now, which may be empty. An exception fails the reply."""

    def flush(self) -> str:
        """Return the remaining text. It is not called for a stopped, superseded or failed reply."""
        text, self.held_text = self.held_text, ""
        return text


class Sanitizer(TextProcessor):
    feed = staticmethod(sanitize_text)


class LengthLimit(TextProcessor):
    def __init__(self) -> None:
        self._remaining_characters = MAX_REPLY_CHARACTERS

    def feed(self, text: str) -> str:
        if self._remaining_characters < 0:
            raise ServiceError("reply_too_long", "The reply went on for too long.")
        self._remaining_characters -= len(text)
        return text


def build_text_processors() -> list[TextProcessor]:
    return [Sanitizer(), LengthLimit()]
