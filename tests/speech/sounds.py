"""Builders of sample recordings and videos."""

import io

import av
import numpy as np

from tests.support.requirements import require_corpus
from vaiven.speech import AudioClip, codec

VOICE = "en_US-ljspeech-medium"
REFERENCE_TEXT = "And he walked immediately out of the apartment by another door"
SAMPLE_RATE = 16000


def load_recording(name="librispeech-3536-23268-0010.wav"):
    with codec.open_container(require_corpus("speech") / name) as container:
        pcm = b"".join(codec.resample_mono(codec.decode_frames(container), SAMPLE_RATE))
    return np.frombuffer(pcm, np.int16) / 32768


def generate_silence(seconds):
    return np.zeros(int(seconds * SAMPLE_RATE))


def write_wav(path, *segments):
    samples = np.clip(np.concatenate(segments), -1, 1) * 32767
    path.write_bytes(AudioClip(samples.astype("<i2").tobytes(), SAMPLE_RATE).encode_wav())
    return path


def generate_noise(kind):
    rng, time = np.random.default_rng(0), np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    if kind == "hiss":
        return rng.normal(size=len(time)) * 0.1
    if kind == "hum":
        return 0.2 * np.sin(2 * np.pi * 100 * time)
    if kind == "clatter":
        return rng.normal(size=len(time)) * np.exp(-(time % 0.37) * 30) * 0.5
    if kind == "music":
        pitch = 220 * 2 ** ((time * 3 // 1 * 5 % 12) / 12)
        tone = sum(np.sin(2 * np.pi * k * pitch * time) / k for k in range(1, 8))
        return tone * np.exp(-(time * 3 % 1) * 3) * 0.2
    # Shuffled 20 ms fragments of speech, which voice activity detection classifies as speech.
    fragments = load_recording()[: 190 * 320].reshape(-1, 320)
    return rng.permutation(fragments).ravel()


def _encode_samples(stream, samples):
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    return [*stream.encode(frame), *stream.encode(None)]


def encode_audio(samples, container, encoder, sample_rate=48000, layout="stereo", **options):
    file = io.BytesIO()
    with av.open(file, "w", container, options) as output:
        output.mux(_encode_samples(output.add_stream(encoder, sample_rate, layout=layout), samples))
    return file.getvalue()


def write_video(
    path, scenes, samples=None, frame_rate=5, rotation=0, keyframe_interval=12, **options
):
    """Write a video to `path`. `scenes` are (image, duration in seconds) pairs."""
    encoders = ("libvpx", "libopus") if path.suffix == ".webm" else ("mpeg4", "aac")
    with av.open(path, "w", options=options) as output:
        stream = output.add_stream(encoders[0], frame_rate)
        stream.cctx.width, stream.cctx.height = scenes[0][0].size
        stream.cctx.gop_size = keyframe_interval
        if rotation:
            stream.set_display_rotation(rotation)
        audio_stream = (
            None if samples is None else output.add_stream(encoders[1], 48000, layout="mono")
        )
        for image, seconds in scenes:
            for _ in range(round(seconds * frame_rate)):
                output.mux(stream.encode(av.VideoFrame.from_image(image)))
        output.mux(stream.encode(None))
        if audio_stream:
            output.mux(_encode_samples(audio_stream, samples))
    return path
