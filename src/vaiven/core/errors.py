"""Errors caused by the operator's settings, a user's input or an external service."""


class SettingsError(Exception):
    """The settings are invalid. The message names the key and the correction."""


class Refused(Exception):
    """A request or a file was rejected, and nothing was changed.

    `code` is stable and machine-readable. `message` names the cause and is safe to show to a
    visitor.
    """

    def __init__(self, code: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(code, message, retry_after)
        self.code = code
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message


class ServiceError(Exception):
    """A model, a speech service or an agent failed.

    `message` is safe to show to a visitor. `detail` is for the log, and never contains a secret.
    """

    def __init__(
        self,
        code: str,
        message: str,
        detail: str = "",
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message, detail, retryable, retry_after)
        self.code = code
        self.message = message
        self.detail = detail
        self.retryable = retryable
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.message} ({self.detail})" if self.detail else self.message


class StaleAttemptError(Exception):
    """The reporting attempt or call has been superseded. The state is unchanged."""


class StorageUnavailable(Refused):
    def __init__(self) -> None:
        message = "The server cannot store anything just now. Try again in a moment."
        super().__init__("storage_unavailable", message, retry_after=1)
