"""Whisper on CTranslate2, one speech segment at a time. Runs in worker processes.

It is faster than the standard loop because the encoder runs once for both language detection and
decoding, on a window sized to the segment instead of a fixed 30 seconds.
"""

import os
import zlib
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from vaiven.core.errors import ServiceError
from vaiven.speech.base import get_primary_subtag
from vaiven.speech.hints import SegmentTranscript, TranscriptionHints
from vaiven.speech.vad import SAMPLE_RATE, SpeechSegment

MAX_SEGMENT_SECONDS = 28.0

_FULL_WINDOW_SECONDS = 30.0
# With a shorter window, the model repeats itself.
_MIN_WINDOW_SECONDS, _PADDING_SECONDS = 15.0, 4.0
_MAX_TAIL_SECONDS = 2.0
"""If more audio than this follows the last decoded word, it is transcribed in another pass."""
_BEAM_SIZE = 5
_NO_SPEECH_THRESHOLD = 0.5
"""Above this no-speech probability, a result needs a higher log probability to be accepted."""
_LANGUAGE_BIAS = 5.0
"""Multiplies the probability of `TranscriptionHints.preferred_language` in language detection."""
_MAX_HINT_TOKENS = 120
_LANGUAGE_ALIASES = {"nb": "no", "fil": "tl", "jv": "jw", "iw": "he", "cmn": "zh"}
_SIMPLIFIED_CHINESE_PROMPT = "以下是普通话的句子。"


@dataclass(frozen=True, slots=True)
class _DecodeResult:
    segments: tuple[tuple[float, str], ...]
    end_offset: float
    """The offset at which decoding stopped."""
    log_probability: float
    no_speech_prob: float
    is_looping: bool
    """The text repeats, at a token rate too high for real speech."""

    @property
    def is_speech(self) -> bool:
        threshold = -1.5 if self.no_speech_prob < _NO_SPEECH_THRESHOLD else -0.8
        return bool(self.segments) and not self.is_looping and self.log_probability > threshold


def transcribe_segment(
    model_directory: Path, thread_count: int, segment: SpeechSegment, hints: TranscriptionHints
) -> SegmentTranscript:
    model = _load_model(model_directory, thread_count)
    import numpy as np

    return model.transcribe(
        np.frombuffer(segment.read_pcm(), np.int16).astype(np.float32) / 32768, hints
    )


@cache
def _load_model(model_directory: Path, thread_count: int) -> _WhisperModel:
    # Read when numpy is imported. OpenBLAS threads would spin on the cores that the model needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return _WhisperModel(model_directory, thread_count)


class _WhisperModel:
    def __init__(self, model_directory: Path, thread_count: int) -> None:
        from ctranslate2.models import Whisper
        from faster_whisper.feature_extractor import FeatureExtractor
        from tokenizers import Tokenizer

        self._model = Whisper(str(model_directory), compute_type="int8", intra_threads=thread_count)
        self._tokenizer = Tokenizer.from_file(str(model_directory / "tokenizer.json"))
        self._feature_extractor = FeatureExtractor(self._model.n_mels)
        self._first_timestamp_id = self._get_special_id("notimestamps") + 1

    def transcribe(self, audio: Any, hints: TranscriptionHints) -> SegmentTranscript:
        duration = len(audio) / SAMPLE_RATE
        window_seconds = min(
            _FULL_WINDOW_SECONDS, max(_MIN_WINDOW_SECONDS, duration + _PADDING_SECONDS)
        )
        encoded = self._encode_audio(audio, window_seconds)
        language = self._detect_language(encoded, hints)
        prompt = self._build_prompt(language, hints)
        result = self._decode_audio(encoded, prompt, duration)
        if (
            result.is_looping
            and result.no_speech_prob < _NO_SPEECH_THRESHOLD
            and window_seconds < _FULL_WINDOW_SECONDS
        ):
            encoded = self._encode_audio(audio, _FULL_WINDOW_SECONDS)
            result = self._decode_audio(encoded, prompt, duration)
        if result.is_looping and result.no_speech_prob < _NO_SPEECH_THRESHOLD:
            result = self._decode_audio(encoded, prompt, duration, no_repeat_ngram_size=4)
        if not result.is_speech:
            return SegmentTranscript()
        if not 1 <= result.end_offset < duration - _MAX_TAIL_SECONDS:
            return SegmentTranscript(result.segments, language)
        # The model may stop at a pause or at the token limit, before the speech ends.
        tail = self.transcribe(
            audio[int(result.end_offset * SAMPLE_RATE) :],
            replace(hints, preferred_language=language),
        )
        tail_segments = tuple((result.end_offset + offset, text) for offset, text in tail.segments)
        return SegmentTranscript(result.segments + tail_segments, language)

    def _encode_audio(self, audio: Any, window_seconds: float) -> Any:
        import numpy as np
        from ctranslate2 import StorageView

        # The spectrogram of silence is constant, so only its first frames are computed.
        features = self._feature_extractor(audio, padding=SAMPLE_RATE // 10)
        pad_frames = 2 * int(window_seconds * 50) - features.shape[1]
        features = np.pad(features, ((0, 0), (0, pad_frames)), "edge")
        return self._model.encode(StorageView.from_array(np.ascontiguousarray(features[None])))

    def _detect_language(self, encoded: Any, hints: TranscriptionHints) -> str:
        if not self._model.is_multilingual:
            return "en"
        allowed_codes = [_get_language_code(tag) for tag in hints.languages]
        for code in allowed_codes:
            if self._tokenizer.token_to_id(f"<|{code}|>") is None:
                message = "The speech model does not know the language that was set."
                raise ServiceError("asr_failed", message, f'remove "{code}" from asr_languages')
        if len(set(allowed_codes)) == 1:
            return allowed_codes[0]
        probabilities = {token[2:-2]: p for token, p in self._model.detect_language(encoded)[0]}
        if (
            hints.preferred_language
            and _get_language_code(hints.preferred_language) in probabilities
        ):
            probabilities[_get_language_code(hints.preferred_language)] *= _LANGUAGE_BIAS
        return str(max(allowed_codes or probabilities, key=probabilities.__getitem__))

    def _build_prompt(self, language: str, hints: TranscriptionHints) -> list[int]:
        context = hints.prompt
        is_traditional = {"hant", "tw", "hk", "mo"} & set(
            "-".join(hints.languages).lower().split("-")
        )
        if language == "zh" and not is_traditional:
            context = _SIMPLIFIED_CHINESE_PROMPT + context
        task = [language, "transcribe"] if self._model.is_multilingual else []
        start_ids = [self._get_special_id(name) for name in ("startoftranscript", *task)]
        if not context:
            return start_ids
        hint_ids = self._tokenizer.encode(f" {context}", add_special_tokens=False).ids
        return [self._get_special_id("startofprev"), *hint_ids[:_MAX_HINT_TOKENS], *start_ids]

    def _get_special_id(self, name: str) -> int:
        return self._tokenizer.encode(f"<|{name}|>", add_special_tokens=False).ids[0]

    def _decode_audio(
        self, encoded: Any, prompt: list[int], duration: float, **options: int
    ) -> _DecodeResult:
        # CTranslate2 generates at most `max_length / 2` tokens. Some scripts need 20 a second.
        (result,) = self._model.generate(
            encoded,
            [prompt],
            beam_size=_BEAM_SIZE,
            max_length=min(448, 2 * int(20 + 20 * duration) + len(prompt)),
            return_scores=True,
            return_no_speech_prob=True,
            **options,
        )
        tokens = result.sequences_ids[0]
        segments, end_offset = self._parse_segments(tokens, duration)
        text = self._tokenizer.decode(
            [token for token in tokens if token < self._first_timestamp_id]
        )
        is_repetitive = len(text.encode()) > 2.4 * len(zlib.compress(text.encode()))
        is_looping = is_repetitive and len(tokens) > 6 * duration
        return _DecodeResult(
            segments, end_offset, result.scores[0], result.no_speech_prob, is_looping
        )

    def _parse_segments(
        self, tokens: list[int], duration: float
    ) -> tuple[tuple[tuple[float, str], ...], float]:
        """Return the text between timestamp tokens, and the offset at which decoding stopped."""
        segments, timestamp, is_timestamp = [], 0.0, True
        for is_timestamp, group in groupby(tokens, lambda token: token >= self._first_timestamp_id):
            if is_timestamp:
                timestamp = 0.02 * (list(group)[-1] - self._first_timestamp_id)
                continue
            text = self._tokenizer.decode(list(group)).replace("\ufffd", "").strip()
            text = text.removeprefix(_SIMPLIFIED_CHINESE_PROMPT.strip("。")).lstrip("。")
            # Text with a timestamp after the end of the audio is hallucinated.
            if timestamp < duration and any(character.isalnum() for character in text):
                segments.append((timestamp, text))
        if is_timestamp:
            return tuple(segments), timestamp
        if 1 <= timestamp < duration - _MAX_TAIL_SECONDS and len(segments) > 1:
            return tuple(segments[:-1]), timestamp
        return tuple(segments), duration


def _get_language_code(tag: str) -> str:
    return _LANGUAGE_ALIASES.get(get_primary_subtag(tag), get_primary_subtag(tag))
