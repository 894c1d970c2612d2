"""Voice activity detection (VAD) with the Silero model. Runs in worker processes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vaiven.speech import codec
from vaiven.workers import notify_service

SAMPLE_RATE = 16000

_FRAME_SAMPLES = 512
"""The samples in one VAD frame (32 ms). The lengths below are in frames, except the context."""
_CONTEXT_SAMPLES = 64
_BLOCK_FRAMES = 1000
_PADDING_FRAMES = 12
_MIN_SPEECH_FRAMES = 3
_PAUSE_RADIUS = 9
_LEVEL_RADIUS = 16

_TARGET_LEVEL, _MAX_GAIN = 0.15, 100
_CONFIDENT_PROBABILITY = 0.9


@dataclass(frozen=True, slots=True)
class SpeechSegment:
    """A time range that contains speech, in a raw PCM file."""

    pcm_path: Path
    start: float
    end: float

    def read_pcm(self) -> bytes:
        with self.pcm_path.open("rb") as file:
            file.seek(2 * round(self.start * SAMPLE_RATE))
            return file.read(2 * round((self.end - self.start) * SAMPLE_RATE))


def detect_speech(
    audio_path: Path, pcm_path: Path, max_seconds: float
) -> tuple[float, list[SpeechSegment]]:
    """Decode to `pcm_path`. Return the duration and speech segments of at most `max_seconds`."""
    with codec.open_container(audio_path) as container, pcm_path.open("wb") as file:
        for pcm in codec.resample_mono(codec.decode_frames(container), SAMPLE_RATE):
            file.write(pcm)
        duration = file.tell() / 2 / SAMPLE_RATE
    notify_service("opened", duration)
    if not duration:
        return 0, []
    gains = _compute_gains(pcm_path)
    probabilities = list(_predict_speech(pcm_path, gains))
    _amplify_speech(pcm_path, gains, probabilities)
    frame_seconds = _FRAME_SAMPLES / SAMPLE_RATE
    return duration, [
        SpeechSegment(pcm_path, start * frame_seconds, min(duration, end * frame_seconds))
        for start, end in split_segments(probabilities, int(max_seconds / frame_seconds))
    ]


def split_segments(probabilities: list[float], max_frames: int) -> Iterator[tuple[int, int]]:
    """Yield padded frame ranges of speech, splitting those over `max_frames` at pauses."""
    for speech_start, speech_end in _find_speech_ranges(probabilities, min_gap=max_frames // 8):
        start, end = (
            max(0, speech_start - _PADDING_FRAMES),
            min(len(probabilities), speech_end + _PADDING_FRAMES),
        )
        while end - start > max_frames:
            # Keep the last segment long enough to be transcribed on its own.
            max_index = min(start + max_frames, end - max_frames // 8)
            split_index = min(
                range(max_index, start + max_frames // 2, -1),
                key=lambda index: _sum_probabilities(probabilities, index),
            )
            yield start, split_index
            start = split_index
        yield start, end


def _sum_probabilities(probabilities: list[float], index: int) -> float:
    return sum(probabilities[max(0, index - _PAUSE_RADIUS) : index + _PAUSE_RADIUS])


def _find_speech_ranges(probabilities: list[float], min_gap: int) -> list[tuple[int, int]]:
    """Return the frame ranges of speech, merged across pauses shorter than `min_gap`."""
    ranges: list[tuple[int, int]] = []
    start = None
    for frame_index, probability in enumerate([*probabilities, 0.0]):
        if start is None and probability >= 0.5:
            start = frame_index
        elif start is not None and probability < 0.35:
            if ranges and start - ranges[-1][1] < min_gap:
                start = ranges.pop()[0]
            if frame_index - start >= _MIN_SPEECH_FRAMES:
                ranges.append((start, frame_index))
            start = None
    return ranges


def _read_blocks(pcm_path: Path) -> Iterator[tuple[slice, Any]]:
    """Yield each block's frame range and its samples, with one row per frame."""
    import numpy as np

    with pcm_path.open("rb") as file:
        for block_index, block in enumerate(
            iter(lambda: file.read(2 * _FRAME_SAMPLES * _BLOCK_FRAMES), b"")
        ):
            audio = np.frombuffer(block, np.int16).astype(np.float32) / 32768
            frames = np.pad(audio, (0, -len(audio) % _FRAME_SAMPLES)).reshape(-1, _FRAME_SAMPLES)
            yield (
                slice(block_index * _BLOCK_FRAMES, block_index * _BLOCK_FRAMES + len(frames)),
                frames,
            )


def _compute_gains(pcm_path: Path) -> Any:
    """Compute the gain that raises each quiet frame to `_TARGET_LEVEL`.

    After a loud speaker, both the VAD model and Whisper would miss a quiet one.
    """
    import numpy as np

    peaks = np.concatenate([np.abs(frames).max(axis=1) for _, frames in _read_blocks(pcm_path)])
    peaks = np.pad(peaks, _LEVEL_RADIUS, "edge")
    local_peaks = np.lib.stride_tricks.sliding_window_view(peaks, 2 * _LEVEL_RADIUS + 1).max(axis=1)
    return _TARGET_LEVEL / np.clip(local_peaks, _TARGET_LEVEL / _MAX_GAIN, _TARGET_LEVEL)


def _predict_speech(pcm_path: Path, gains: Any) -> Iterator[float]:
    """Yield each frame's speech probability, carrying the model's state across blocks."""
    import numpy as np

    state = dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))
    context = np.zeros((1, _CONTEXT_SAMPLES), np.float32)
    for frame_range, frames in _read_blocks(pcm_path):
        frames *= gains[frame_range, None]
        contexts = np.concatenate([context, frames[:, -_CONTEXT_SAMPLES:]])
        inputs = {"input": np.hstack([contexts[:-1], frames]), **state}
        probabilities, state["h"], state["c"] = _load_vad_model().run(None, inputs)
        context = contexts[-1:]
        yield from probabilities.ravel().tolist()


def _amplify_speech(pcm_path: Path, gains: Any, probabilities: list[float]) -> None:
    """Apply `gains` in place. The gain of a pause is capped at that of the adjacent speech."""
    import numpy as np

    speech_indexes = np.flatnonzero(np.array(probabilities) >= _CONFIDENT_PROBABILITY)
    if not len(speech_indexes):
        return
    gains = np.minimum(
        gains, np.interp(np.arange(len(gains)), speech_indexes, gains[speech_indexes])
    )
    size = pcm_path.stat().st_size
    with pcm_path.open("r+b") as file:
        for frame_range, frames in _read_blocks(pcm_path):
            ramp = np.interp(
                np.arange(frames.size) / _FRAME_SAMPLES, np.arange(len(frames)), gains[frame_range]
            )
            amplified = np.clip(frames.ravel() * ramp * 32768, -32768, 32767).astype("<i2")
            file.write(amplified.tobytes()[: size - file.tell()])


@cache
def _load_vad_model() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # The model ships with faster-whisper, whose import would load the whole transcriber.
    package = find_spec("faster_whisper")
    assert package and package.origin
    (model_path,) = Path(package.origin).parent.glob("assets/silero_vad*.onnx")
    return onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
