"""Audio decoding and encoding with PyAV. Runs in worker processes."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from vaiven.core.errors import Refused
from vaiven.speech.base import AudioClip

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

MAX_DURATION_SECONDS = 4 * 3600
_MAX_OUTPUT_BYTES = 200 * 2**20

# An allowlist: FFmpeg also opens playlists, which can reference other files and URLs.
_ALLOWED_CONTAINERS = "wav,w64,mp3,mov,aac,ogg,flac,amr,aiff,caf,matroska,avi"

# Container, codec, maximum sample rate and bit rate.
ENCODINGS = {
    "wav": ("wav", "pcm_s16le", 24000, None),
    "flac": ("flac", "flac", 24000, None),
    "mp3": ("mp3", "libmp3lame", 48000, 64000),
    "ogg": ("ogg", "libopus", 48000, 32000),
    "aac": ("adts", "aac", 48000, 64000),
}
_SAMPLE_RATES = (8000, 16000, 22050, 24000, 44100, 48000)


def _build_damaged_error() -> Refused:
    return Refused("damaged_file", "The recording is damaged or cut short, or is not audio.")


def build_too_long_error() -> Refused:
    hours = MAX_DURATION_SECONDS / 3600
    return Refused("file_too_complex", f"The recording is longer than {hours:g} hours.")


@contextmanager
def open_container(source: Path | BinaryIO) -> Iterator[InputContainer]:
    import av

    if isinstance(source, Path) and source.stat().st_size == 0:
        raise Refused("damaged_file", "The recording is empty.")
    name = str(source.absolute()) if isinstance(source, Path) else source
    try:
        container = av.open(name, "r", container_options={"format_whitelist": _ALLOWED_CONTAINERS})
    except (av.FFmpegError, OSError) as error:
        raise _build_damaged_error() from error
    with container:
        yield container


def decode_frames(container: InputContainer) -> Iterator[AudioFrame]:
    """Yield every decodable audio frame, so that a truncated file keeps its intact part."""
    import av

    if not container.streams.audio:
        raise Refused("no_audio", "The file has no sound.")
    stream = container.streams.best("audio") or container.streams.audio[0]
    duration, is_damaged = 0.0, False
    try:
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames, is_damaged = [], True
            for frame in frames:
                assert isinstance(frame, av.AudioFrame)
                duration += frame.samples / frame.sample_rate
                yield frame
            if duration > MAX_DURATION_SECONDS:
                raise build_too_long_error()
    except av.FFmpegError:
        is_damaged = True
    if not duration:
        raise (
            _build_damaged_error() if is_damaged else Refused("no_audio", "The recording is empty.")
        )


def resample_mono(frames: Iterable[AudioFrame], sample_rate: int) -> Iterator[bytes]:
    """Resample `frames` to 16-bit mono at `sample_rate`, even if their format changes midway."""
    import av

    for _, group in groupby(
        frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)
    ):
        resampler = av.AudioResampler("s16", "mono", sample_rate)
        for frame in chain(group, [None]):
            if frame:
                frame.pts = None
            for resampled in resampler.resample(frame):
                yield bytes(resampled.planes[0])[: 2 * resampled.samples]


def convert_file(path: Path, format_name: str) -> bytes:
    with open_container(path) as container:
        return _encode_frames(decode_frames(container), format_name)


def encode_clips(clips: list[AudioClip], format_name: str) -> bytes:
    return _encode_frames(
        (_build_frame(clip.pcm, clip.sample_rate) for clip in clips if clip.pcm), format_name
    )


def decode_clip(data: bytes) -> AudioClip:
    with open_container(io.BytesIO(data)) as container:
        frames = list(decode_frames(container))
        return AudioClip(
            b"".join(resample_mono(frames, frames[0].sample_rate)), frames[0].sample_rate
        )


def _build_frame(pcm: bytes, sample_rate: int) -> AudioFrame:
    import av
    import numpy as np

    frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm, np.int16)[None], "s16", "mono")
    frame.sample_rate = sample_rate
    return frame


def _encode_frames(frames: Iterator[AudioFrame], format_name: str) -> bytes:
    import av

    if (first_frame := next(frames, None)) is None:
        raise Refused("no_audio", "There is no audio to encode.")
    container, codec, max_sample_rate, bit_rate = ENCODINGS[format_name]
    sample_rates = av.Codec(codec, "w").audio_rates or _SAMPLE_RATES
    sample_rate = min(
        sample_rate
        for sample_rate in sample_rates
        if sample_rate >= min(first_frame.sample_rate, max_sample_rate)
    )
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        stream = output.add_stream(codec, sample_rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        if bit_rate:
            stream.codec_context.bit_rate = min(bit_rate, 3 * sample_rate)
        sample_count = 0
        for pcm in resample_mono(chain([first_frame], frames), sample_rate):
            frame = _build_frame(pcm, sample_rate)
            frame.pts, sample_count = sample_count, sample_count + frame.samples
            output.mux(stream.encode(frame))
            if file.tell() > _MAX_OUTPUT_BYTES:
                raise Refused(
                    "file_too_complex", f"The recording is too long to send as {format_name}."
                )
        output.mux(stream.encode(None))
    return file.getvalue()
