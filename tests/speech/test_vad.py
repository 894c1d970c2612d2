from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.speech.sounds import generate_silence, write_wav
from vaiven.core.errors import Refused
from vaiven.speech import codec
from vaiven.speech.vad import detect_speech, split_segments

RUNS = st.lists(st.tuples(st.sampled_from([0.0, 0.9]), st.integers(3, 1500)), max_size=12)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(RUNS)
def test_segments_cover_all_speech_without_overlap(runs):
    probabilities = [probability for probability, steps in runs for _ in range(steps)]
    segments = list(split_segments(probabilities, 875))
    covered = {step for start, end in segments for step in range(start, end)}
    assert covered >= {step for step, probability in enumerate(probabilities) if probability}
    assert all(0 < end - start <= 875 for start, end in segments)
    assert all(previous[1] <= following[0] for previous, following in pairwise(segments))


def test_long_speech_is_cut_in_its_pause():
    probabilities = [0.9] * 600 + [0.0] * 20 + [0.9] * 600
    assert list(split_segments(probabilities, 875)) == [(0, 611), (611, 1220)]


def test_a_recording_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(codec, "MAX_DURATION_SECONDS", 5)
    with pytest.raises(Refused, match="longer than") as raised:
        detect_speech(
            write_wav(tmp_path / "long.wav", generate_silence(6)), tmp_path / "samples", 28
        )
    assert raised.value.code == "file_too_complex"
