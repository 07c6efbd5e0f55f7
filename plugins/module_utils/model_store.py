"""Facts about the model store, its disk, and the models that the inventory names."""

from __future__ import annotations

import json
import os
import re
import select
import shutil
import signal
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Any

from . import layout
from .host import mounts
from .model_names import Name, key_of
from .model_remote import ASK_SECONDS, WEIGHTS, blob_path, read_remote
from .model_shape import gguf_shape, safetensors_shape
from .records import read_record
from .sysfs import Tree

READ_SECONDS = 20 + ASK_SECONDS


def _declared_mounts(tree: Tree) -> list[str]:
    rows = (line.split() for line in tree.document("/etc/fstab").splitlines() if not line.lstrip().startswith("#"))
    points = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row[1]) for row in rows if row[1:]]
    for unit in tree.names("/etc/systemd/system"):
        if unit.endswith(".mount"):
            points += re.findall(r"^Where *= *(.*\S)", tree.document(f"/etc/systemd/system/{unit}"), re.MULTILINE)
    return [str(PurePosixPath(point)) for point in points if point.startswith("/")]


def nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder))  # noqa: PTH112


def _disk(tree: Tree, store: str) -> dict[str, Any]:
    # Looking at the folder first sets off an automount.
    free = shutil.disk_usage(nearest_folder(tree.path(store))).free if tree.is_live else None
    real = Path(os.path.realpath(store) if tree.is_live else store)
    mounted = [point for point, (__, kind) in mounts(tree).items() if kind != "autofs" and real.is_relative_to(point)]
    declared = [point for point in _declared_mounts(tree) if point != "/" and real.is_relative_to(point)]
    return {
        "path": store,
        "mounts": sorted(mounted, key=len),
        "unmounted": sorted(set(declared) - set(mounted)) if mounted else [],
        "free_bytes": free,
        # What interrupted pulls have fetched already.
        "partial_bytes": sum(part.stat().st_blocks * 512 for part in tree.path(store).glob("blobs/*-partial")),
    }


def _stored_model(store: Path, manifest_path: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads(manifest_path.read_bytes())
        config = json.loads(blob_path(store, manifest["config"]).read_bytes())
        weights = next(layer for layer in manifest["layers"] if layer["mediaType"] == WEIGHTS)
        size = sum(layer["size"] for layer in manifest["layers"])
        shape, requires = gguf_shape(blob_path(store, weights)), config.get("requires")
    except (OSError, ValueError, KeyError, TypeError, AttributeError, StopIteration):
        return None
    return {"shape": shape and {**asdict(shape), "weight_bytes": size}, "requires": requires}


def _source(path: Path) -> dict[str, Any]:
    shape = safetensors_shape(path) if path.is_dir() else gguf_shape(path) if path.is_file() else None
    return {"exists": path.exists(), "shape": shape and asdict(shape)}


def _read(tree: Tree, wanted: dict[str, Any], origins: dict[str, str]) -> dict[str, Any]:
    store, names = tree.path(wanted["store"]), {key_of(name) for name in wanted.get("names") or ()}
    manifests = {str(Name(*path.parts[-4:])).lower(): path for path in store.glob("manifests/*/*/*/*")}
    places = (wanted.get("remote") or {}) if tree.is_live else {}
    lacking = {key: at for key, at in places.items() if key not in manifests or origins.get(key) != at.get("origin")}
    return {
        "remote": read_remote(lacking, store),
        "disk": _disk(tree, wanted["store"]),
        "stored": {key: _stored_model(store, path) or {} for key, path in manifests.items() if key in names},
        "sources": {path: _source(tree.path(path)) for path in wanted.get("paths") or ()},
    }


def _in_child(read: Callable[[], dict[str, Any]]) -> dict[str, Any] | None:
    """A store on a network mount can block for ever, in the kernel, so a child reads it and may be abandoned."""
    ours, theirs = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.closerange(0, theirs)
            os.closerange(theirs + 1, 1024)
            with os.fdopen(theirs, "wb") as pipe:
                pipe.write(json.dumps(read()).encode())
        finally:
            os._exit(0)
    os.close(theirs)
    with os.fdopen(ours, "rb") as answer:
        if not select.select([answer], [], [], READ_SECONDS)[0]:
            os.kill(pid, signal.SIGKILL)
            return None
        text = answer.read()
    os.waitpid(pid, 0)
    return json.loads(text) if text else None


def read_models(tree: Tree, wanted: dict[str, Any] | None) -> dict[str, Any]:
    """`wanted` has the `store`, the `names` to look for in it, and the `paths` and `remote` places of sources."""
    made = (read_record(tree.path(str(layout.MODELS_RECORD))) or {}).get("made", {})
    origins = {key: entry.get("origin") for key, entry in made.items()}
    found = _in_child(lambda: _read(tree, wanted, origins)) if wanted else None
    if wanted and found is None:
        tree.warnings.append(f"The model store {wanted['store']} or a model's file is unreadable, or did not answer.")
    return {"disk": None, "stored": {}, "sources": {}, "remote": {}, **(found or {}), "origins": origins}
