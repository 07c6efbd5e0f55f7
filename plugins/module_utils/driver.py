"""Facts about kernels and the amdgpu module: what is loaded, and what is on disk for each kernel."""

from __future__ import annotations

import re
from typing import Any

from .sysfs import Tree

_MODULES = "/lib/modules"
_MODPROBE_FOLDERS = ("/etc/modprobe.d", "/run/modprobe.d", "/lib/modprobe.d")


def natural_order(version: str) -> list[tuple[int, str]]:
    """Sorts 6.8.0-100 after 6.8.0-99."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"\d+|\D+", version)]


def kernels(tree: Tree) -> dict[str, Any]:
    images = [name.removeprefix("vmlinuz-") for name in tree.names("/boot") if name.startswith("vmlinuz-")]
    return {
        "running": tree.text("/proc/sys/kernel/osrelease"),
        "installed": sorted(images, key=natural_order),
        "arguments": " ".join(tree.lines("/proc/cmdline")).split(),
    }


def module_on_disk(tree: Tree, kernel: str) -> dict[str, Any] | None:
    """The file that modprobe would load for this kernel."""
    try:
        index = tree.path(f"{_MODULES}/{kernel}/modules.dep").read_text(errors="replace")
    except OSError:
        return None
    entry = re.search(r"^(\S*/amdgpu\.ko[.a-z]*):", index, re.MULTILINE)
    if not entry or not tree.exists(path := f"{_MODULES}/{kernel}/{entry[1]}"):
        return None
    return {"path": path, "origin": "inbox" if entry[1].startswith("kernel/") else "dkms"}


def _blacklists(tree: Tree) -> list[str]:
    files = [f"{folder}/{name}" for folder in _MODPROBE_FOLDERS for name in tree.names(folder)]
    blocks = re.compile(r"\s*(blacklist\s+amdgpu|install\s+amdgpu\s+\S*/(false|true))\s*$")
    return [name for name in files if name.endswith(".conf") and any(map(blocks.match, tree.lines(name)))]


def read_driver(tree: Tree, kernel: dict[str, Any]) -> dict[str, Any]:
    loaded = tree.exists("/sys/module/amdgpu")
    version = tree.text("/sys/module/amdgpu/version")
    # The kernel marks a module built outside its tree with O.
    out_of_tree = "O" in "".join(tree.lines("/sys/module/amdgpu/taint")) or tree.exists("/sys/module/amdkcl")
    releases = dict.fromkeys(filter(None, [*kernel["installed"], kernel["running"]]))
    return {
        "loaded": loaded if loaded or tree.exists("/sys/module") else None,
        "origin": ("dkms" if version or out_of_tree else "inbox") if loaded else None,
        "version": version,
        "on_disk": {release: module_on_disk(tree, release) for release in releases},
        "dkms_versions": [name for name in tree.names("/var/lib/dkms/amdgpu") if name[0].isdigit()],
        "blacklists": _blacklists(tree),
    }
