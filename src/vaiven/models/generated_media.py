"""Wraps model-generated audio and images as `Media`."""

import io
import re
import wave

from vaiven.core.formats import FORMATS, UNKNOWN
from vaiven.models.base import Media

_FORMATS_BY_MEDIA_TYPE = {
    file_format.media_type: file_format for file_format in FORMATS.values()
} | {
    "audio/x-wav": FORMATS["wav"],
    "audio/mp3": FORMATS["mp3"],
    "image/jpg": FORMATS["jpeg"],
}
_DEFAULT_SAMPLE_RATE = 24_000


def build_generated_media(data: bytes, media_type: str, transcript: str | None = None) -> Media:
    """Wrap `data`, converting raw PCM (`audio/L16;rate=24000`, `audio/pcm`) to WAV."""
    base_type = media_type.partition(";")[0].strip().lower()
    if is_raw_pcm(media_type):
        rate_match = re.search(r"rate=([1-9]\d{3,5})", media_type)
        data, base_type = (
            _encode_wav(data, int(rate_match[1]) if rate_match else _DEFAULT_SAMPLE_RATE),
            "audio/wav",
        )
    file_format = _FORMATS_BY_MEDIA_TYPE.get(base_type, UNKNOWN)
    return Media(
        data, file_format, file_format.type + "".join(file_format.extensions[:1]), transcript
    )


def is_raw_pcm(media_type: str) -> bool:
    return media_type.lower().startswith(("audio/l16", "audio/pcm"))


def _encode_wav(samples: bytes, sample_rate: int) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as writer:
        writer.setparams((1, 2, sample_rate, 0, "NONE", ""))
        writer.writeframes(samples[: len(samples) // 2 * 2])
    return buffer.getvalue()
