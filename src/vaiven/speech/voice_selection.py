"""Detects a reply's language and selects a voice for it."""

import asyncio
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from vaiven.speech.base import get_primary_subtag

DETECTION_BYTES = 80
"""The text length in bytes after which the voice selection is final."""

# Rare languages are excluded: short texts in related common languages are misdetected as them.
_COMMON_LANGUAGES = (
    "ar bn ca cs da de el en es fa fi fr he hi hu id it ja ko nl no pl pt ro ru sv ta th tr"
)
_COMMON_LANGUAGES += " uk vi zh"
_UNSUPPORTED_RATIO = 30
"""A language without a voice wins only if it is this many times as probable as any with one."""
_CONFIDENCE_RATIO = 3
_load_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class VoiceSelection:
    voice: str | None
    """None when no voice speaks the language."""
    is_confident: bool
    """Whether the selection can be used without waiting for more text."""


@dataclass(frozen=True, slots=True)
class VoiceSelector:
    """Selects among an agent's voices by language."""

    default_voice: str
    default_language: str | None
    voices_by_language: Mapping[str, str]

    def get_voice(self, language: str) -> str | None:
        voices_by_tag = {tag.lower(): voice for tag, voice in self.voices_by_language.items()}
        if voice := voices_by_tag.get(language.lower()) or voices_by_tag.get(
            get_primary_subtag(language)
        ):
            return voice
        default_tag = self.default_language
        if default_tag and default_tag.lower() == language.lower():
            return self.default_voice
        related_voices = [
            voice for tag, voice in voices_by_tag.items() if _is_same_language(tag, language)
        ]
        if related_voices:
            return related_voices[0]
        return (
            self.default_voice
            if default_tag is None or _is_same_language(default_tag, language)
            else None
        )

    async def select_voice(self, text: str) -> VoiceSelection:
        """Select the voice for a reply that starts with `text`."""
        if self.default_language is None and not self.voices_by_language:
            return VoiceSelection(self.default_voice, True)
        tags = [*self.voices_by_language, self.default_language or "en"]
        probabilities = await asyncio.to_thread(
            _detect_languages, text, {get_primary_subtag(tag) for tag in tags}
        )
        # The default voice comes first, so that it wins a tie.
        scores: dict[str | None, float] = {self.get_voice(tags[-1]): 0}
        for language, probability in probabilities.items():
            voice = self.get_voice(language)
            scores[voice] = max(probability, scores.get(voice, 0))
        unsupported_score = scores.pop(None, 0)
        voice, *others = sorted(scores, key=scores.__getitem__, reverse=True)
        if unsupported_score > _UNSUPPORTED_RATIO * scores[voice]:
            return VoiceSelection(None, False)
        return VoiceSelection(
            voice, all(scores[voice] > _CONFIDENCE_RATIO * scores[other] for other in others)
        )


async def preload_detector() -> None:
    await asyncio.to_thread(_detect_languages, "", set())


def _is_same_language(first: str, second: str) -> bool:
    return get_primary_subtag(first) == get_primary_subtag(second) or {
        get_primary_subtag(first),
        get_primary_subtag(second),
    } <= {"no", "nb"}


def _detect_languages(text: str, expected: set[str]) -> dict[str, float]:
    # Only Spanish starts with these marks, and "¡Hola!" is too short to classify.
    if text.startswith(("¡", "¿")):
        return {"es": 1.0}
    with _load_lock:
        identifier = _load_identifier()
    candidates = expected.union(_COMMON_LANGUAGES.split())
    return {
        language: probability
        for language, probability in identifier.rank(text)
        if language in candidates
    }


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
