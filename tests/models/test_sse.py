import pytest

from vaiven.models.sse import SseSplitter

STREAM = b"event: a\ndata: 1\n\ndata: 22\n\n\n: comment\n\ndata: 3"


@pytest.mark.parametrize("delimiter", [b"\n", b"\n\n"])
def test_records_do_not_depend_on_read_boundaries(delimiter):
    for size in range(1, len(STREAM) + 1):
        splitter = SseSplitter(delimiter)
        reads = [STREAM[start : start + size] for start in range(0, len(STREAM), size)]
        records = [record for data in reads for record in splitter.feed(data)]
        assert [*records, splitter.buffer] == STREAM.split(delimiter)
