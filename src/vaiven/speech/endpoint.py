"""An HTTP client for OpenAI-compatible audio APIs: authentication, retries and safe errors."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from vaiven.core.errors import ServiceError, SettingsError
from vaiven.core.parts import Notice
from vaiven.core.settings.models import ModelSettings
from vaiven.environment import read_secret
from vaiven.http_client import create_session
from vaiven.retry import run_with_retries

if TYPE_CHECKING:
    import aiohttp

_OPENAI_BASE_URL = "https://api.openai.com/v1"
_MAX_RESPONSE_BYTES = 64 * 2**20
_RETRY_DELAYS = (0.25, 1.0)
_MAX_RETRY_DELAY = 10


class BadRequestError(ServiceError):
    """The server rejected the request with HTTP 400 or 422."""

    response_text = ""
    """Never logged, since it may quote the request."""


def _get_retry_delay(error: ServiceError, failure_count: int) -> float | None:
    timed_out = isinstance(error.__cause__, TimeoutError)
    if not error.retryable or timed_out or failure_count > len(_RETRY_DELAYS):
        return None
    delay = error.retry_after or _RETRY_DELAYS[failure_count - 1]
    return delay if delay <= _MAX_RETRY_DELAY else None


class AudioApiClient:
    def __init__(self, settings: ModelSettings, failure_notice: Notice) -> None:
        self._settings = settings
        self._failure_notice = failure_notice
        self._session: aiohttp.ClientSession | None = None

    def build_error(
        self, detail: str, retryable: bool = False, retry_after: float | None = None
    ) -> ServiceError:
        return ServiceError(
            self._failure_notice.code, self._failure_notice.message, detail, retryable, retry_after
        )

    async def post(self, path: str, build_body: Callable[[], dict[str, Any]]) -> bytes:
        """POST with retries. `build_body` runs for each attempt, since a form can be sent once."""
        timeout_seconds = self._settings.timeout_seconds
        return await run_with_retries(
            lambda: self._send_request("POST", path, timeout_seconds, **build_body()),
            ServiceError,
            _get_retry_delay,
        )

    async def get(self, path: str) -> bytes:
        return await self._send_request("GET", path, min(5, self._settings.timeout_seconds))

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send_request(
        self, method: str, path: str, timeout_seconds: float, **payload: Any
    ) -> bytes:
        import aiohttp

        base = urlsplit(self._settings.base_url or _OPENAI_BASE_URL)
        # Azure's URLs have a query string, and its portal includes the endpoint's path.
        base_path = re.sub(r"(/audio/(transcriptions|translations|speech))?/*$", "", base.path)
        url = base._replace(path=f"{base_path}/{path}").geturl()
        self._session = self._session or create_session(url)
        options = {
            "headers": self._build_headers(),
            "timeout": aiohttp.ClientTimeout(timeout_seconds),
            **payload,
        }
        body = bytearray()
        try:
            async with self._session.request(
                method, url, allow_redirects=False, **options
            ) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_RESPONSE_BYTES:
                        raise self.build_error(f"{path}: the response is too large")
        except TimeoutError as error:
            raise self.build_error(
                f"{path}: no response in {timeout_seconds:g} seconds", True
            ) from error
        except aiohttp.ClientError as error:
            raise self.build_error(f"{path}: {type(error).__name__}", True) from error
        if response.status >= 300:
            raise self._build_http_error(path, response, bytes(body))
        return bytes(body)

    def _build_headers(self) -> dict[str, str]:
        variable = self._settings.api_key_env
        try:
            return {"Authorization": f"Bearer {read_secret(variable)}"} if variable else {}
        except SettingsError as error:
            raise self.build_error(str(error)) from error

    def _build_http_error(
        self, path: str, response: aiohttp.ClientResponse, body: bytes
    ) -> ServiceError:
        detail = f"{path}: HTTP {response.status}"
        error = parse_json_object(body).get("error")
        for field in ("code", "param") if isinstance(error, dict) else ():
            if error and str(error.get(field) or "").isidentifier():
                detail += f", {field} {error[field]}"
        if response.status in (400, 422):
            rejection = BadRequestError(
                self._failure_notice.code, self._failure_notice.message, detail
            )
            rejection.response_text = body.decode(errors="replace")
            return rejection
        retry_after = response.headers.get("Retry-After", "")
        retryable = response.status in (408, 429) or response.status >= 500
        is_quota_exhausted = "insufficient_quota" in detail
        return self.build_error(
            detail,
            retryable and not is_quota_exhausted,
            int(retry_after) if retry_after.isdecimal() else None,
        )


def parse_json_object(body: bytes) -> dict[str, Any]:
    """Parse `body` as a JSON object, or return {} if it is anything else."""
    try:
        value = json.loads(body)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
