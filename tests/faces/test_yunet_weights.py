"""YuNet's file, from a folder and from a stand-in for Hugging Face on loopback."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import fastgabor as fg
from fastgabor.faces.yunet_weights import NAME, REPOSITORY, REVISION, yunet_file

from helpers import run_python

# These stand for the real weights, which the project does not ship.
WEIGHTS = b"the weights"
FETCH = f"""if True:
    from fastgabor.faces import yunet_weights
    yunet_weights.SHA256 = {hashlib.sha256(WEIGHTS).hexdigest()!r}
    print(yunet_weights.yunet_file().decode(), end="")"""


class Handler(BaseHTTPRequestHandler):
    """Serves the server's `content` under its `etag`, at the pinned revision alone."""

    def do_HEAD(self):
        self.server.requests += 1
        is_found = self.path == f"/{REPOSITORY}/resolve/{REVISION}/{NAME}" and self.server.content
        self.send_response(200 if is_found else 403)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", f'"{self.server.etag}"')
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content = WEIGHTS
        server.etag = "right"
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(hub, tmp_path):
    """Ask for the weights in a new process. Return them, or the last line of the error."""
    pytest.importorskip("huggingface_hub")
    own = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    own |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
    own |= {"HF_HOME": str(tmp_path), "FASTGABOR_MODELS": str(tmp_path)}
    own |= {"HF_HUB_DISABLE_TELEMETRY": "1"}

    def run():
        ended = run_python(FETCH, env=own)
        return ended.stdout.encode() or ended.stderr.splitlines()[-1]

    return run


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "hub" / f"models--{REPOSITORY.replace('/', '--')}"


def test_the_pinned_revision_is_downloaded_once(hub, fetch):
    assert fetch() == WEIGHTS
    hub.requests = 0
    assert fetch() == WEIGHTS
    assert hub.requests == 0


def test_a_refusal_says_what_to_do(hub, fetch):
    hub.content = b""
    message = fetch()
    assert "could not be downloaded" in message and "FASTGABOR_MODELS" in message


@pytest.mark.parametrize("etag", ["right", "wrong"])
def test_a_bad_download_is_not_kept(hub, fetch, etag):
    hub.content = b"a proxy's login page"
    hub.etag = etag
    assert "sha256" in fetch()
    hub.content = WEIGHTS
    hub.etag = "right"
    assert fetch() == WEIGHTS


def test_a_file_that_was_damaged_in_the_cache_is_replaced(fetch, cache):
    assert fetch() == WEIGHTS
    (cache / "snapshots" / REVISION / NAME).write_bytes(WEIGHTS[:4])
    assert fetch() == WEIGHTS


@pytest.mark.parametrize("content", [WEIGHTS, b"other weights"])
def test_a_file_from_the_main_branch_serves_if_it_is_right(hub, fetch, cache, content):
    commit = "0" * 40
    (cache / "snapshots" / commit).mkdir(parents=True)
    (cache / "snapshots" / commit / NAME).write_bytes(content)
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text(commit)
    assert fetch() == WEIGHTS
    assert (hub.requests == 0) == (content == WEIGHTS)


def test_the_real_file_has_our_hash(data, monkeypatch):
    expected = (data / "models" / NAME).read_bytes()
    monkeypatch.setenv("FASTGABOR_MODELS", str(data / "models"))
    assert yunet_file() == expected


def test_a_wrong_file_in_the_folder_is_refused_and_left_alone(tmp_path, monkeypatch):
    (tmp_path / NAME).write_text("version https://git-lfs")
    monkeypatch.setenv("FASTGABOR_MODELS", str(tmp_path))
    with pytest.raises(fg.ModelFileError, match="sha256"):
        yunet_file()
    assert (tmp_path / NAME).exists()


@pytest.mark.parametrize("name", [NAME, "missing"])
def test_anything_but_a_folder_is_refused(name, tmp_path, monkeypatch):
    (tmp_path / NAME).write_bytes(WEIGHTS)
    monkeypatch.setenv("FASTGABOR_MODELS", str(tmp_path / name))
    with pytest.raises(fg.ModelFileError, match="FASTGABOR_MODELS must name a folder"):
        yunet_file()
