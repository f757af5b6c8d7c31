"""Has huggingface_hub download from the stand-in into CACHE, and compare that with the default cache, which Penstock
has filled. Usage: REPO TOKEN CACHE"""

import os
import sys
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

repo, token, cache = sys.argv[1:]
assert constants.ENDPOINT.startswith("http://127.0.0.1:")


def refused(error, *args, **kwargs):
    try:
        hub.hf_hub_download(*args, cache_dir=cache, **kwargs)
    except error:
        return
    sys.exit(f"no {error.__name__} for {args}")


refused(errors.GatedRepoError, repo, "config.json")
refused(errors.RepositoryNotFoundError, "acme/none", "config.json", token=token)
refused(errors.RevisionNotFoundError, repo, "config.json", revision="v9", token=token)
refused(errors.EntryNotFoundError, repo, "none", token=token)
assert Path(hub.hf_hub_download(repo, "config.json", revision="refs/pr/1", token=token, cache_dir=cache)).read_text() == "[1]"
assert len(hub.list_repo_files(repo)) == 5
theirs = Path(hub.snapshot_download(repo, token=token, cache_dir=cache))

ours = Path(hub.snapshot_download(repo, local_files_only=True))
weights = sorted(theirs.glob("model*"))
assert ours != theirs and ours.name == theirs.name and len(weights) == 3
for file in weights:
    found = hub.hf_hub_download(repo, file.name, local_files_only=True)
    assert os.readlink(found) == os.readlink(file) and Path(found).read_bytes() == file.read_bytes(), found
assert hub.try_to_load_from_cache(repo, "model.safetensors") is hub._CACHED_NO_EXIST
scan = hub.scan_cache_dir()
assert not scan.warnings and [(r.repo_id, r.nb_files, set(r.refs)) for r in scan.repos] == [(repo, 3, {"main"})], scan
