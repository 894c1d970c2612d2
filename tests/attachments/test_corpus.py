"""Text extracted from each corpus file matches the manifest, by upload and by `vaiven read`."""

import json
import subprocess
import sys

import pytest

from tests.support.requirements import require_corpus

pytestmark = pytest.mark.real_model


def load_manifest():
    corpus_directory = require_corpus("documents")
    return [
        (corpus_directory / entry["file"], entry)
        for entry in json.loads((corpus_directory / "manifest.json").read_text())
    ]


def find_mismatches(entry, text):
    """Return the checks in `entry` that `text` violates. `text` is None for a refused file."""
    if entry.get("error") or text is None:
        return [] if entry.get("error") and text is None else [(entry["file"], "refusal")]
    text = " ".join(text.split()).casefold()
    phrases = [phrase for phrase in entry["contains"] if phrase.casefold() not in text]
    phrases += [phrase for phrase in entry.get("lacks", ()) if phrase.casefold() in text]
    return [(entry["file"], phrase) for phrase in phrases]


async def test_through_upload(start_server, model):
    site, mismatches = await start_server(capabilities="context_tokens = 1000000"), []
    for path, entry in load_manifest():
        chat, text = await site.create_chat(), None
        if (response := await chat.post_file(path)).is_success:
            await chat.send_and_wait("Read it", files=[response.json()["id"]])
            text = model.get_user_text().partition("\n")[2]
        else:
            assert "password" in response.json()["error"]["message"]
        mismatches += find_mismatches(entry, text)

    assert mismatches == []


def test_through_the_command_line(tmp_path):
    paths, entries = zip(*load_manifest(), strict=True)
    command = [sys.executable, "-m", "vaiven", "read", "--json", *paths]
    result = subprocess.run(command, capture_output=True, cwd=tmp_path, check=False)
    lines = [json.loads(line) for line in result.stdout.splitlines()]

    assert result.returncode == 1
    assert [line["file"] for line in lines] == list(map(str, paths))
    assert [
        mismatch
        for entry, line in zip(entries, lines, strict=True)
        for mismatch in find_mismatches(entry, line.get("text"))
    ] == []
