"""Downloads through the real client, from a fake Hugging Face Hub on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from vaiven import hub
from vaiven.core.errors import ServiceError

WEIGHTS = b"w" * 100_000


class FakeHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.seen.append(self.headers)
        error_codes = {
            "/a/none/": "RepoNotFound",
            "/a/gated/": "GatedRepo",
            "/x.bin": "EntryNotFound",
        }
        error = next((code for part, code in error_codes.items() if part in self.path), None)
        self.send_response(404 if error else 200)
        self.send_header("X-Error-Code", error or "")
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", '"weights"')
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def requests(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHubHandler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        path = "/{repo_id}/resolve/{revision}/{filename}"
        base_url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", base_url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", base_url + path)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("VAIVEN_CACHE", str(tmp_path / "vaiven"))
        monkeypatch.setenv("HF_TOKEN", "hf_ambient")
        yield server.seen
        server.shutdown()


def test_a_file_is_fetched_once_with_progress_and_no_token(requests):
    progress = []
    path = hub.download_file("a/b", "model.bin", lambda *counts: progress.append(counts))
    assert path.read_bytes() == WEIGHTS and progress[-1] == (len(WEIGHTS), len(WEIGHTS))
    assert requests and not any("Authorization" in headers for headers in requests)
    requests.clear()
    assert hub.download_file("a/b", "model.bin") == path and not requests


@pytest.mark.parametrize(
    ("repo", "file", "cause"),
    [
        ("a/none", "model.bin", "no public repository"),
        ("not a name", "model.bin", "no public repository"),
        ("a/gated", "model.bin", "login"),
        ("a/b", "x.bin", "no file x.bin"),
    ],
)
def test_a_failed_download_names_its_cause(repo, file, cause):
    with pytest.raises(ServiceError, match=cause):
        hub.download_file(repo, file)


def test_a_directory_is_built_once_and_the_originals_are_deleted():
    originals = []

    def build_model(directory):
        originals.append(hub.download_file("a/b", "model.bin"))
        (directory / "small").write_bytes(originals[-1].read_bytes()[:3])

    with ThreadPoolExecutor() as pool:
        (directory,) = set(pool.map(hub.get_or_build_model, ["a/b"] * 4, [build_model] * 4))
    assert (directory / "small").read_bytes() == b"www"
    assert len(originals) == 1 and not originals[0].exists()
    assert sum(file.stat().st_size for file in directory.parent.rglob("*") if file.is_file()) < 1000


def test_a_failed_build_leaves_nothing_but_its_downloads(requests):
    def build_and_fail(directory):
        hub.download_file("a/b", "model.bin")
        (directory / "half").touch()
        raise OSError(28, "No space left on device")

    with pytest.raises(ServiceError, match="No space"):
        hub.get_or_build_model("m", build_and_fail)
    requests.clear()
    directory = hub.get_or_build_model("m", lambda _: hub.download_file("a/b", "model.bin"))
    assert list(directory.iterdir()) == [] and not requests


def test_a_very_large_etag_timeout_does_not_fail_the_download(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert hub.download_file("a/b", "model.bin").read_bytes() == WEIGHTS
