import pytest


@pytest.fixture(params=["one machine", "cluster"])
def storage(request):
    """The `[storage]` table of an empty single-machine or cluster deployment."""
    return request.getfixturevalue("cluster").create_storage() if request.param == "cluster" else {}
