import pytest

from vaiven.core.errors import Refused
from vaiven.readers import extract_file


@pytest.fixture
def extract_content(tmp_path):
    """A function that extracts `content` (bytes, or a `save(path)` callback) with no extension."""

    def extract(name, content):
        path = tmp_path / "upload"
        path.write_bytes(content) if isinstance(content, bytes) else content(str(path))
        return extract_file(path, name, False)

    return extract


@pytest.fixture
def get_refusal_code(extract_content):
    def get_code(name, content):
        with pytest.raises(Refused) as raised:
            extract_content(name, content)
        return raised.value.code

    return get_code
