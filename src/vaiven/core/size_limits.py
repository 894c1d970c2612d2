"""Errors for transfers that exceed the size limit before the file type is detected."""

from collections.abc import Iterator
from contextlib import contextmanager

from vaiven.core.errors import Refused
from vaiven.core.formats import FileType
from vaiven.core.input_policy import InputPolicy


class TransferTooLarge(Refused):
    """A transfer was stopped at `max_bytes`. `file_name` is set if the transfer revealed it."""

    def __init__(self, max_bytes: int, file_name: str = "") -> None:
        super().__init__("file_too_large", f"The file is larger than {max_bytes / 2**20:g} MB.")
        self.max_bytes = max_bytes
        self.file_name = file_name


def get_extension_types(input_policy: InputPolicy) -> dict[str, FileType]:
    """Map each accepted extension, such as `.pdf`, to its type."""
    types = {
        extension: file_format.type
        for file_format in input_policy.formats
        for extension in file_format.extensions
    }
    return dict(sorted(types.items()))


@contextmanager
def report_type_limit(input_policy: InputPolicy, file_name: str = "") -> Iterator[None]:
    """Reword `TransferTooLarge` to state the limit for the type that the extension suggests."""
    try:
        yield
    except TransferTooLarge as error:
        extension = "." + (file_name or error.file_name).rpartition(".")[2].lower()
        file_type = get_extension_types(input_policy).get(extension)
        if (
            file_type is None
            or (limit := input_policy.limits.get_max_bytes(file_type)) > error.max_bytes
        ):
            raise
        message = f"The file is larger than {limit / 2**20:g} MB, the limit for {file_type} files."
        raise Refused("file_too_large", message) from None
