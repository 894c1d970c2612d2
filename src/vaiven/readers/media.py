"""Audio and video: a timestamped transcript and the text of sampled frames."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any

import av
from av.stream import Disposition
from PIL import Image, ImageChops

from vaiven.core.errors import Refused, ServiceError
from vaiven.core.parts import Notice
from vaiven.readers.base import Job, Reading, build_damaged_error, build_limit_error
from vaiven.readers.image_decoding import downscale_image, encode_image
from vaiven.readers.images import extract_frame_text
from vaiven.speech import codec

MAX_SAMPLES = 120
"""The maximum number of frames compared, evenly spaced and at least a second apart."""
MAX_FRAMES = 20
"""The maximum number of distinct frames that are extracted."""

_MAX_FRAME_SIDE = 1920
_MAX_FRAME_PIXELS = 8192 * 4320
_THUMBNAIL_SIZE = (192, 108)
_MIN_PIXEL_DELTA, _MIN_CHANGED_PIXELS = 32, 3

_NO_SPEECH = Notice("no_speech", "No speech was heard in the recording.")
_NO_AUDIO = Notice("no_audio", "The video has no sound.")
_NO_TEXT = Notice(
    "video_not_understood",
    "No text was found in the video's frames, and only their text can be read.",
)
_NO_FRAMES = Notice("video_not_understood", "Nothing could be read in the video's frames.")
_NO_TRANSCRIPT = Notice("transcription_failed", "The video's sound could not be transcribed.")
_SAMPLED = Notice("frames_sampled", "The video was sampled: only some of its frames were read.")

type _TimedLines = list[tuple[float, str]]


@dataclass(frozen=True)
class _MediaInfo:
    duration: float
    has_audio: bool
    video_index: int | None
    keyframe_times: list[float]
    """In seconds on the container's timeline, like `start_time` and `last_frame_time`."""
    start_time: float
    last_frame_time: float


def read_media(job: Job) -> Reading:
    info = _probe_media(job)
    job.progress(0, 1)
    if info.video_index is None:
        transcript = _transcribe_audio(job)
        return _build_reading(info, {"Transcript": transcript}, [] if transcript else [_NO_SPEECH])
    frame_texts, notices = _extract_frame_texts(job, info)
    try:
        transcript = _transcribe_audio(job) if info.has_audio else []
        notices += [] if transcript else [_NO_SPEECH if info.has_audio else _NO_AUDIO]
    except Refused, ServiceError:
        if not frame_texts:
            raise
        transcript, notices = [], [*notices, _NO_TRANSCRIPT]
    return _build_reading(info, {"Transcript": transcript, "Frames": frame_texts}, notices)


def _transcribe_audio(job: Job) -> _TimedLines:
    return job.run_step(lambda: job.transcribe(job.path))


def _build_reading(
    info: _MediaInfo, sections: dict[str, _TimedLines], notices: list[Notice]
) -> Reading:
    blocks = [
        "\n".join(
            [
                f"{title}:",
                *(f"[{_format_timestamp(timestamp)}] {text}" for timestamp, text in lines),
            ]
        )
        for title, lines in sections.items()
        if lines
    ]
    blocks += [f"({notice.message})" for notice in notices]
    extent = (
        f"{_format_timestamp(round(info.duration))} of "
        f"{'audio' if info.video_index is None else 'video'}"
    )
    return Reading("\n\n".join(blocks), extent, notices=tuple(notices))


def _format_timestamp(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def _probe_media(job: Job) -> _MediaInfo:
    """Scan all packets without decoding: browser recordings have no duration and no index."""
    with codec.open_container(job.path) as container:
        # Album art is stored as a video stream.
        videos = [
            stream
            for stream in container.streams.video
            if Disposition.attached_pic not in stream.disposition
        ]
        video = videos[0] if videos else None
        if video and video.cctx and video.cctx.width * video.cctx.height > _MAX_FRAME_PIXELS:
            raise build_limit_error("The video's frames are larger than 8K.")
        start, end, last_frame_time, keyframe_times = inf, -inf, 0.0, []
        for packet, timestamp in _iter_packets(container):
            start = min(start, timestamp)
            end = max(end, timestamp + float((packet.duration or 0) * packet.time_base))
            if video and packet.stream.index == video.index:
                last_frame_time = max(last_frame_time, timestamp)
                keyframe_times += [timestamp] if packet.is_keyframe else []
        if end < start:
            raise build_damaged_error("The recording is empty or damaged.")
        if end - start > codec.MAX_DURATION_SECONDS:
            raise codec.build_too_long_error()
        video_index = video.index if video and keyframe_times else None
        return _MediaInfo(
            end - start,
            bool(container.streams.audio),
            video_index,
            keyframe_times,
            start,
            last_frame_time,
        )


def _iter_packets(container: Any, *stream_indexes: int) -> Iterator[tuple[Any, float]]:
    with suppress(av.FFmpegError):  # A truncated file yields its intact packets.
        for packet in container.demux(*stream_indexes):
            ticks = packet.dts if packet.pts is None else packet.pts
            if ticks is not None and packet.stream.type in ("audio", "video"):
                yield packet, float(ticks * packet.time_base)


def _extract_frame_texts(job: Job, info: _MediaInfo) -> tuple[_TimedLines, list[Notice]]:
    frames = list(_deduplicate_frames(_sample_frames(job, info)))
    frame_count = min(len(frames), MAX_FRAMES, job.allowance.ocr_pages)
    job.allowance.ocr_pages -= frame_count
    notices = [_SAMPLED] if frame_count < len(frames) or info.duration > 5 * MAX_SAMPLES else []
    lines: _TimedLines = []
    for index in range(frame_count):
        job.progress(index, frame_count)
        timestamp, jpeg = frames[index * (len(frames) - 1) // max(1, frame_count - 1)]
        try:
            text = extract_frame_text(job, Image.open(io.BytesIO(jpeg))).strip()
        except ServiceError:
            return lines, [Notice("description_failed", "The video could not be described.")]
        if text and not (lines and lines[-1][1].split() == text.split()):
            lines.append((timestamp, text))
    return lines, notices if lines else [_NO_TEXT if frames and not job.describe else _NO_FRAMES]


def _sample_frames(job: Job, info: _MediaInfo) -> Iterator[tuple[float, Image.Image]]:
    """Yield evenly spaced frames, decoding only the keyframe groups that contain them."""
    interval = max(1.0, info.duration / MAX_SAMPLES)
    next_sample_time = info.keyframe_times[0]
    assert info.video_index is not None
    with codec.open_container(job.path) as container:
        next_keyframes = iter([*info.keyframe_times[1:], inf])
        group_end_time = -inf
        for packet, _ in _iter_packets(container, info.video_index):
            if packet.is_keyframe:
                group_end_time = next(next_keyframes, inf)
            for frame in (
                _decode_packet(packet.stream, packet) if next_sample_time < group_end_time else ()
            ):
                if frame.time is not None and frame.time >= next_sample_time:
                    yield frame.time - info.start_time, _convert_frame(frame)
                    next_sample_time = (
                        min(frame.time + interval, info.last_frame_time)
                        if frame.time < info.last_frame_time
                        else inf
                    )
        for frame in _decode_packet(container.streams[info.video_index], None)[-1:]:
            yield info.last_frame_time - info.start_time, _convert_frame(frame)


def _decode_packet(stream: Any, packet: Any) -> list[Any]:
    try:
        return list(stream.decode(packet)) if stream.cctx else []
    except av.FFmpegError:
        return []


def _convert_frame(frame: Any) -> Image.Image:
    """Apply the frame's rotation metadata: phones store frames in sensor orientation."""
    return downscale_image(frame.to_image(), _MAX_FRAME_SIDE).rotate(frame.rotation, expand=True)


def _deduplicate_frames(
    frames: Iterator[tuple[float, Image.Image]],
) -> Iterator[tuple[float, bytes]]:
    """Yield as JPEG each frame that differs from the previously yielded one."""
    previous = None
    for timestamp, image in frames:
        thumbnail = image.convert("L").resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)
        histogram = ImageChops.difference(thumbnail, previous).histogram() if previous else None
        if histogram is None or sum(histogram[_MIN_PIXEL_DELTA:]) >= _MIN_CHANGED_PIXELS:
            previous = thumbnail
            yield timestamp, encode_image(image, "jpeg")
