"""A world or a script from the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import snapshot_download

from neural_doom_env import manifest as own
from neural_doom_env.errors import UserError
from neural_doom_env.manifest import AGENT_FILE, BEST_FILE, MANIFEST_FILE, SCRIPT_FILE
from neural_doom_env.scenario import ARENA_FILE
from neural_doom_env.support.limits import MOST_MANIFEST_BYTES
from neural_doom_env.support.storage import read_json
from neural_doom_env.worlds.mapped.moments import MOMENTS_FILE
from neural_doom_env.worlds.mapped.picture_files import ART_FILE, DENOISER_FILE
from neural_doom_env.worlds.mapped.scripts import files


def download(address: str) -> Path:
    """The manifest comes first, and then only the files that such a world can have."""
    repository, _, revision = address.removeprefix("hf://").partition("@")

    def fetch(revision: str | None, *names: str) -> Path:
        try:
            return Path(snapshot_download(repository, revision=revision, allow_patterns=[*names]))
        except Exception as error:  # its HTTP library's errors have no base in common with its own
            raise UserError(f"cannot get {address}: {error}") from None

    folder = fetch(revision or None, MANIFEST_FILE, SCRIPT_FILE)
    try:
        if (path := folder / SCRIPT_FILE).exists():
            read_json(path, files.ScriptManifest, files.FORMAT_VERSION, MOST_MANIFEST_BYTES)
            names = [files.WEIGHTS_FILE, MOMENTS_FILE, ART_FILE, DENOISER_FILE]
        else:
            names = [*own.find_world(None, folder)[1].file_names.values()]
    except UserError as error:
        raise UserError(f"{address} is no world that can be opened: {error}") from None
    commit = folder.name
    return fetch(commit, *names, ARENA_FILE, AGENT_FILE, BEST_FILE)
