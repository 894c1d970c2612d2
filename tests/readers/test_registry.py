import os
import random
import subprocess
import sys

import av
import numpy as np
import pytest

from tests.readers.formats_page import DOCS_PATH, render_page
from vaiven.core.formats import FORMATS, UNKNOWN
from vaiven.readers import detect_format, get_format, get_supported_formats


def test_every_known_format_has_a_reader():
    assert get_supported_formats() == set(FORMATS.values()) - {UNKNOWN}
    assert get_format("nonsense") is UNKNOWN


def test_the_docs_tables_are_current():
    assert DOCS_PATH.read_text("utf-8") == render_page(), (
        "run: python -m tests.readers.formats_page"
    )


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_file"),
        (b" \r\n", "empty_file"),
        (random.Random(0).randbytes(3000), "unsupported_file"),
        (b"\0" * 3000, "unsupported_file"),
    ],
    ids=["empty", "blank", "random", "zeros"],
)
def test_a_file_with_nothing_to_read_is_refused(get_refusal_code, content, code):
    assert get_refusal_code("report.pdf", content) == code


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", b"a,b\n1,2", "csv"),
        ("a.txt", b"a,b\n1,2", "text"),
        ("export.xls", b"a\tb\n1\t2", "csv"),
        ("export.xls", b"<table><tr><td>1", "html"),
        ("a.png", b"<!DOCTYPE html><p>Not found", "html"),
        ("a.md", b"BMW sales\n\nA PDF starts with %PDF-1.7", "text"),
        ("a.txt", b"From: me\nTo: you\n\nA memo", "text"),
        ("a", b"#!AMR\n<", "amr"),
    ],
)
def test_the_name_only_breaks_ties(tmp_path, name, content, expected):
    (tmp_path / "file").write_bytes(content)
    assert detect_format(tmp_path / "file", name).name == expected


@pytest.mark.parametrize(
    ("container", "audio_codec", "video_codec", "expected"),
    [
        ("wav", "pcm_s16le", None, "wav"),
        ("mp3", "mp3", None, "mp3"),
        ("adts", "aac", None, "aac"),
        ("ogg", "libopus", None, "ogg"),
        ("flac", "flac", None, "flac"),
        ("aiff", "pcm_s16be", None, "aiff"),
        ("mp4", "aac", None, "m4a"),
        ("webm", "libopus", None, "weba"),
        ("mp4", "aac", "mpeg4", "mp4"),
        ("mov", "aac", "mpeg4", "mov"),
        ("webm", "libopus", "libvpx", "webm"),
        ("avi", "mp3", "mpeg4", "avi"),
    ],
)
def test_media_formats_are_identified_by_their_tracks(
    tmp_path, container, audio_codec, video_codec, expected
):
    path = tmp_path / "file"
    with av.open(path, "w", container) as output:
        audio = av.AudioFrame.from_ndarray(np.zeros((1, 9600), np.int16), "s16", "mono")
        audio.sample_rate = 48000
        tracks = [(output.add_stream(audio_codec, 48000), audio)]
        if video_codec:
            frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
            tracks.append((output.add_stream(video_codec, 25, width=64, height=64), frame))
        for stream, frame in tracks:
            output.mux(stream.encode(frame) + stream.encode())
    assert detect_format(path, "blob.mp4").name == expected


def test_the_docs_example_adds_a_format_through_an_entry_point(tmp_path):
    (tmp_path / "notebooks.py").write_text(
        DOCS_PATH.read_text("utf-8").split("```python")[1].split("```")[0]
    )
    (dist_info := tmp_path / "notebooks-2.0.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: notebooks\nVersion: 2.0\n")
    (dist_info / "entry_points.txt").write_text("[vaiven.readers]\nipynb = notebooks:READER\n")
    (tmp_path / "file").write_text('{"cells": [{"source": ["x = 1"]}]}')
    script = (
        "import sys, pathlib; from vaiven.readers import *;"
        "print(extract_file(pathlib.Path('file'), 'a.ipynb', False).text, READERS_VERSION,"
        " get_format('ipynb').type, {'numpy', 'PIL', 'anydoc'} & set(sys.modules))"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert output.decode().startswith("x = 1 ")
    assert output.decode().strip().endswith("+ipynb-2.0 document set()")
