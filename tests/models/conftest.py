import pytest

from tests.support.vendor_servers.connect import KEY_VARIABLE
from tests.support.vendor_servers.server import KEY


@pytest.fixture(autouse=True)
def _api_key_variable(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
