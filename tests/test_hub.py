"""`hf://` through the real huggingface_hub, against a stand-in for the hub on this machine."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse

import pytest
from huggingface_hub import constants

from neural_doom_env.errors import UserError
from neural_doom_env.manifest import find_world
from neural_doom_env.worlds.finding import any_world

SAMPLES = Path(__file__).parent / "samples"
COMMITS = {"1" * 40: SAMPLES / "world-1", "2" * 40: SAMPLES / "world-2"}
REVISIONS = {"old": "1" * 40, "main": "2" * 40} | {commit: commit for commit in COMMITS}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.do_HEAD()
        is_cut = self.server.cuts and self.path.endswith("denoiser.safetensors")
        self.wfile.write(b"" if is_cut else body)

    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        parts = urlparse(self.path).path.removeprefix("/api/models").split("/")[1:]
        user, repository, kind, revision, name = parts + ["", "", "", "main", ""][len(parts) :]
        commit = REVISIONS.get(revision) if (user, repository) == ("ada", "world") else None
        body = self.body(kind, commit, name) if commit else b"{}"
        self.send_response(200 if commit else 404)
        self.send_header(
            "X-Error-Code", "RevisionNotFound" if repository == "world" else "RepoNotFound"
        )
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return body

    def body(self, kind, commit, name):
        files = {path.name: path.read_bytes() for path in COMMITS[commit].iterdir()}
        files |= {"setup.py": b"raise SystemExit", "model.safetensors": bytes(999)}
        files = {name: x for name, x in (files | self.server.changes).items() if x}
        if kind == "resolve":
            return files[name]
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]
        siblings = [{"rfilename": name} for name in files]
        info = {"id": "ada/world", "sha": commit, "siblings": siblings}
        return json.dumps(listing if kind == "tree" else info).encode()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, address = [], f"http://127.0.0.1:{server.server_port}"
        server.cuts, server.changes = False, {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_revisions_the_cache_and_offline_mode(hub, make, monkeypatch, tmp_path):
    def world_hash(address):
        return make("NeuralDoom-v0", checkpoint=address).unwrapped.world_hash

    old, new = (find_world(None, folder)[1].world_hash for folder in COMMITS.values())
    assert (world_hash("hf://ada/world"), world_hash("hf://ada/world@old")) == (new, old)
    assert not [*tmp_path.rglob("setup.py"), *tmp_path.rglob("model.safetensors")]

    hub.requests.clear()
    assert world_hash("hf://ada/world") == new
    assert not [path for _, path in hub.requests if "resolve" in path]

    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert world_hash("hf://ada/world@old") == old and not hub.requests
    with pytest.raises(UserError, match="cannot get hf://ada/other"):
        world_hash("hf://ada/other")


@pytest.mark.parametrize(
    "address", ["hf://ada/other", "hf://ada/world@newer", "hf://a/b/c", "hf://"]
)
def test_a_wrong_address_is_named(hub, address):
    with pytest.raises(UserError, match=f"cannot get {address}"):
        find_world(None, address)


@pytest.mark.parametrize("manifest", [None, b'{"name": "a web app"}'])
def test_what_is_no_world_is_refused_before_its_weights_come(hub, manifest):
    hub.changes["manifest.json"] = manifest
    with pytest.raises(UserError, match="hf://ada/world is no world"):
        find_world(None, "hf://ada/world")
    assert not [path for _, path in hub.requests if path.endswith(".safetensors")]


def test_a_cut_download_is_named_and_the_next_try_works(hub, make, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.cuts = True
    with pytest.raises(UserError, match="cannot get hf://ada/world"):
        find_world(None, "hf://ada/world")
    hub.cuts = False
    assert make("NeuralDoom-v0", checkpoint="hf://ada/world").reset()[1]["health"] == 100


def test_a_script_comes_whole(hub, make, monkeypatch):
    folder, own = any_world("basic", None)
    monkeypatch.setitem(COMMITS, REVISIONS["main"], folder)
    env = make("NeuralDoom-v0", checkpoint="hf://ada/world", start="recorded")
    assert env.unwrapped.world_hash == own.world_hash and env.reset(seed=0)[1]["health"] == 100
