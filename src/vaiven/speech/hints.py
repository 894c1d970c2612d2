"""The hints passed to a transcriber, and its result for one speech segment."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher


@dataclass(frozen=True, slots=True)
class SegmentTranscript:
    segments: tuple[tuple[float, str], ...] = ()
    """The offset in seconds within the speech segment, and the text, of each phrase."""
    language: str | None = None

    @property
    def text(self) -> str:
        return " ".join(text for _, text in self.segments).strip()


@dataclass(frozen=True, slots=True)
class TranscriptionHints:
    languages: tuple[str, ...] = ()
    preferred_language: str | None = None
    vocabulary: tuple[str, ...] = ()

    @property
    def prompt(self) -> str:
        return f"{', '.join(self.vocabulary)}." if self.vocabulary else ""

    def is_prompt_echo(self, text: str) -> bool:
        """Return whether `text` may repeat the prompt, as models do on unclear audio."""
        words, prompt_words = _split_words(text), _split_words(self.prompt)
        starts_with_prompt = len(self.vocabulary) > 1 and words[: len(prompt_words)] == prompt_words
        return bool(words) and (set(words) <= set(prompt_words) or starts_with_prompt)


def is_similar_text(first: str, second: str) -> bool:
    return (
        SequenceMatcher(None, "".join(_split_words(first)), "".join(_split_words(second))).ratio()
        >= 0.5
    )


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
