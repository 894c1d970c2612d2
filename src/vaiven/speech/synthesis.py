"""Synthesis with a Piper voice on onnxruntime. Runs in worker processes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from pathlib import Path
from typing import Any

from vaiven import hub
from vaiven.speech.base import AudioClip, get_primary_subtag
from vaiven.speech.english.normalization import normalize_text
from vaiven.speech.english.phonemes import phonemize_text
from vaiven.speech.voice_files import DEFAULT_VOICE, has_piper, supports_built_in_phonemes
from vaiven.workers import call_service

_POLL_INTERVAL_SECONDS = 0.015
_SENTENCE_PAUSE_SECONDS, _CLAUSE_PAUSE_SECONDS = 0.2, 0.08
_PEAK_AMPLITUDE = 0.9
# Normalization lengthens numbers, and a voice loses alignment on a very long utterance.
_UTTERANCE = re.compile(r"\S.{0,398}(?:[.!?,;:](?= )|$)|\S.{0,398}(?= )|\S{1,400}")


def synthesize_text(paths: tuple[Path, Path], thread_count: int, text: str) -> AudioClip:
    return _load_voice(paths, thread_count).synthesize(text)


@lru_cache(maxsize=8)
def _load_voice(paths: tuple[Path, Path], thread_count: int) -> _VoiceModel:
    return _VoiceModel(*paths, thread_count)


class _VoiceModel:
    def __init__(self, model_path: Path, config_path: Path, thread_count: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        # Idle threads would otherwise spin on the cores that the chat model needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
        self._config = json.loads(config_path.read_bytes())
        self._sample_rate = self._config["audio"]["sample_rate"]
        self._executor = ThreadPoolExecutor(1)
        self._piper = None
        prefer_built_in = model_path.stem == DEFAULT_VOICE.name or not has_piper()
        if not (prefer_built_in and supports_built_in_phonemes(self._config)):
            from piper_tts import PiperConfig, PiperVoice

            settings = PiperConfig.from_dict(self._config)
            self._piper = PiperVoice(
                self._session, settings, download_dir=hub.get_cache_directory()
            )

    def synthesize(self, text: str) -> AudioClip:
        import numpy as np

        pause_seconds = (
            _SENTENCE_PAUSE_SECONDS if text.endswith(tuple(".!?。！？")) else _CLAUSE_PAUSE_SECONDS
        )
        pcm = b""
        for phoneme_ids in self._encode_phonemes(text):
            if (audio := self._run_inference(phoneme_ids)) is None:
                break
            audio *= _PEAK_AMPLITUDE * 32767 / max(0.1, np.abs(audio).max())
            pcm += audio.astype("<i2").tobytes() + bytes(2 * int(pause_seconds * self._sample_rate))
        return AudioClip(pcm, self._sample_rate)

    def _encode_phonemes(self, text: str) -> list[list[int]]:
        if get_primary_subtag(self._config["espeak"]["voice"]) == "en":
            text = normalize_text(text)
        utterances = _UTTERANCE.findall(" ".join(text.split()))
        if piper := self._piper:
            # Piper interprets text in double brackets as phonemes.
            sentences = [
                phoneme_list
                for utterance in utterances
                for phoneme_list in piper.phonemize(utterance.replace("[", " "))
                if phoneme_list
            ]
            return [piper.phonemes_to_ids(sentence) for sentence in sentences]
        id_map = self._config["phoneme_id_map"]
        padded = [f"^_{'_'.join(ipa)}_$" for ipa in map(phonemize_text, utterances) if ipa]
        return [
            [symbol_id for symbol in ipa for symbol_id in id_map.get(symbol, ())] for ipa in padded
        ]

    def _run_inference(self, phoneme_ids: list[int]) -> Any:
        """Return the samples for `phoneme_ids`, or None if the caller was cancelled."""
        import numpy as np
        from onnxruntime import RunOptions

        scales = {"noise_scale": 0.667, "length_scale": 1.0, "noise_w": 0.8}
        overrides = self._config.get("inference", {})
        inputs = {
            "input": np.array([phoneme_ids], np.int64),
            "input_lengths": np.array([len(phoneme_ids)], np.int64),
            "scales": np.array([overrides.get(*scale) for scale in scales.items()], np.float32),
        }
        if self._config.get("num_speakers", 1) > 1:
            inputs["sid"] = np.array([self._config.get("default_speaker_id", 0)], np.int64)
        options = RunOptions()
        options.log_severity_level = 4
        future = self._executor.submit(self._session.run, None, inputs, options)
        while not wait([future], _POLL_INTERVAL_SECONDS).done:
            options.terminate = call_service("abandoned")
        return None if options.terminate else future.result()[0].ravel()
