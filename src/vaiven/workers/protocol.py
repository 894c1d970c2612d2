"""The protocol between a worker and its parent: length-prefixed pickles."""

import pickle
import struct
import traceback
from typing import Any

LENGTH_PREFIX = struct.Struct("!Q")
TEMP_DIRECTORY_PREFIX = "vaiven-worker-{}-"


def encode_frame(*message: Any) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH_PREFIX.pack(len(body)) + body


def encode_error_frame(error: BaseException) -> bytes:
    """Encode `error` with its traceback as a note, as a RuntimeError if it is not picklable."""
    traceback_text = "".join(traceback.format_tb(error.__traceback__))
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = None
    if not isinstance(copy, Exception):
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"Raised in another process:\n{traceback_text}")
    return encode_frame("error", copy)
