"""Maps provider errors to `ServiceError`s that are safe to display and to log.

Servers quote the request in their errors, including API keys and user text. So their messages are
matched against known causes, and never propagated.
"""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self

import msgspec

from vaiven.core.errors import ServiceError
from vaiven.core.parts import Notice

TRUNCATED_NOTICE = Notice(
    "reply_truncated", "The reply reached its length limit and was cut short."
)
FILTERED_NOTICE = Notice(
    "reply_filtered", "The model's provider withheld this reply, or part of it."
)

_MESSAGES = {
    "model_unavailable": "The model is not available right now.",
    "model_timeout": "The model took too long to answer.",
    "model_rate_limited": "The model is getting too many requests. Try again shortly.",
    "model_cut_off": "The model's reply was cut off.",
    "model_refused": "The model turned down the request.",
    "model_invalid_output": "The model's reply was malformed.",
    "message_filtered": (
        "The content filter of the model's provider blocked this message. "
        "It is left out of the conversation from here on."
    ),
    "context_too_long": "The conversation is too long for the model.",
    "media_rejected": "The model could not take a file.",
}
_RETRYABLE_CODES = {
    "model_unavailable",
    "model_timeout",
    "model_rate_limited",
    "model_cut_off",
    "model_invalid_output",
}

_INVALID_KEY = re.compile(
    r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key"
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (credits|balance)")
_CONTEXT_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|max_model_len"
    r"|maximum (model|prompt) length|input token count|too many (input )?tokens"
)
_NO_TOOLS = re.compile(r"not support tools|enable-auto-tool-choice|--jinja|support tool use")
_MEDIA_KEYWORDS = re.compile(r"image|audio|video|pdf|multimodal|mmproj")
_RATE_LIMIT = re.compile(r"rate[ _]limit|resource_exhausted")
_FILTER_LABELS = {"content_filter", "content_policy_violation", "data_inspection_failed"}
_MODERATION = re.compile(r"moderation|flagged")
_INVALID_OUTPUT_LABELS = {"tool_use_failed", "output_parse_failed"}
_MEDIA_LIMITS = (
    re.compile(r"at most (?P<count>\d{1,4}) (?P<type>image|audio|video)"),
    re.compile(r"too many (?P<type>image|audio|video)s in request: \d+ > (?P<count>\d{1,4})"),
    re.compile(
        r"(?P<type>image)s\b[^.]{0,60}?\b(?:max|maximum|max_images)\b"
        r"(?: allowed| of| is|[:=])* ?(?P<count>\d{1,4})\b"
        r"(?![.,]\d| ?(?:[kmg]i?b|px|pixels|bytes|x))"
    ),
)
_LABEL = re.compile(r"[A-Za-z][A-Za-z_.\[\]0-9]{2,47}")


def build_model_error(code: str, detail: str, retry_after: float | None = None) -> ServiceError:
    return ServiceError(code, _MESSAGES[code], detail, code in _RETRYABLE_CODES, retry_after)


class MediaLimitError(ServiceError):
    """The request had more files of `file_type` than the server's `max_count`."""

    def __init__(self, detail: str, file_type: str, max_count: int) -> None:
        detail = f"{detail}; the limit is {max_count} {file_type} files per request"
        super().__init__("media_rejected", _MESSAGES["media_rejected"], detail)
        self.file_type, self.max_count = file_type, max_count


def _build_permanent_error(detail: str) -> ServiceError:
    """Build a non-retryable error, for a cause that only the operator can fix."""
    return ServiceError("model_unavailable", _MESSAGES["model_unavailable"], detail)


@dataclass(eq=False, repr=False)
class ProviderError(Exception):
    """An error that a server sent, as a status or inside a stream."""

    status: int | None
    labels: tuple[str, ...]
    """The error's type, code and parameter, where they are identifiers."""
    search_text: str
    """The lowercase error text, for pattern matching. Never log it."""
    retry_after: float | None = None

    def __post_init__(self) -> None:
        self.args = (self.status,)  # Keeps `search_text` out of tracebacks.

    @classmethod
    def from_response(
        cls, status: int | None, body: Any, headers: Mapping[str, str] | None = None
    ) -> Self:
        error = _extract_error(body)
        code = error.get("code")
        if status is None and isinstance(code, int) and 400 <= code < 600:
            status = code
        candidates = [error.get(field) for field in ("type", "code", "status", "param")]
        labels = tuple(
            name for name in candidates if isinstance(name, str) and _LABEL.fullmatch(name)
        )
        metadata = error.get("metadata")
        if isinstance(metadata, dict) and metadata.keys() & {"reasons", "flagged_input"}:
            labels += ("content_filter",)  # OpenRouter's moderation has only a numeric code.
        message_parts = [error.get("message"), error.get("detail"), metadata]
        search_text = " ".join(
            [*labels, *(_flatten_error_text(part) for part in message_parts if part)]
        ).lower()
        return cls(status, labels, search_text, _parse_retry_after(headers or {}, error))

    def to_service_error(
        self, model_name: str, api_key: str | None, sent_media: bool
    ) -> ServiceError:
        labels = [label for label in self.labels if not api_key or api_key not in label]
        source = f"HTTP {self.status}" if self.status else "an error in the stream"
        detail = " ".join([f"models.{model_name}: {source}", *labels])
        status, search_text = self.status or 500, self.search_text
        if self.status is None and "invalid_request" in search_text:
            status = 400
        if _FILTER_LABELS.intersection(labels) or (
            status == 403 and _MODERATION.search(search_text)
        ):
            return build_model_error("message_filtered", detail)
        if _INVALID_OUTPUT_LABELS.intersection(labels):
            return build_model_error("model_invalid_output", detail)
        if status == 402 or _NO_CREDIT.search(search_text):
            return _build_permanent_error(f"{detail}; the account is out of credit")
        if status in (401, 403) or _INVALID_KEY.search(search_text):
            return _build_permanent_error(f"{detail}; check the key that api_key_env names")
        if status == 429 or (self.status is None and _RATE_LIMIT.search(search_text)):
            return build_model_error("model_rate_limited", detail, self.retry_after)
        limits = (pattern.search(search_text) for pattern in _MEDIA_LIMITS)
        if sent_media and (limit := next(filter(None, limits), None)):
            return MediaLimitError(detail, limit["type"], int(limit["count"]))
        if _CONTEXT_OVERFLOW.search(search_text) or (status == 413 and not sent_media):
            return build_model_error(
                "context_too_long", f"{detail}; set context_tokens to the true size"
            )
        if _NO_TOOLS.search(search_text):
            return build_model_error(
                "model_refused", f"{detail}; this model or server cannot call tools"
            )
        # Some servers give no reason for rejecting a file.
        mentions_media = status in (404, 500) and _MEDIA_KEYWORDS.search(search_text)
        if sent_media and (status in (400, 413, 415, 422) or mentions_media):
            return build_model_error("media_rejected", detail)
        if status < 400 or status in (404, 405):
            return _build_permanent_error(f"{detail}; check name and base_url")
        if status in (408, 504):
            return build_model_error("model_timeout", detail, self.retry_after)
        if status == 409 or status >= 500:
            return build_model_error("model_unavailable", detail, self.retry_after)
        return build_model_error("model_refused", detail)


def _extract_error(body: Any) -> dict[str, Any]:
    if isinstance(body, bytes):
        try:
            body = msgspec.json.decode(body)
        except ValueError, RecursionError:
            body = body.decode(errors="replace")
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body}


def _flatten_error_text(payload: Any) -> str:
    """Flatten `payload` to text, without the `input` that validation errors quote."""
    if isinstance(payload, list):
        return " ".join(map(_flatten_error_text, payload))
    if isinstance(payload, dict):
        return " ".join(
            _flatten_error_text(value) for field, value in payload.items() if field != "input"
        )
    return str(payload)


def _parse_retry_after(headers: Mapping[str, str], error: dict[str, Any]) -> float | None:
    raw_delay = headers.get("Retry-After", "")
    if not raw_delay and isinstance(details := error.get("details"), list):
        # Google puts the delay in the body.
        delays = [item.get("retryDelay") for item in details if isinstance(item, dict)]
        raw_delay = str(next(filter(None, delays), "")).removesuffix("s")
    with suppress(ValueError):
        return max(0.0, seconds) if math.isfinite(seconds := float(raw_delay)) else None
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(raw_delay):
            return max(0.0, mktime_tz(date) - time.time())
    return None
