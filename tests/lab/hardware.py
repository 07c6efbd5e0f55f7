"""Shows simulated cards to a container host, through the folder that the host shares with this machine."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .cards import write_tree
from .cards.files import attributes
from .system import public_umask, write

# Mount points for the parts of /sys that stay real.
REAL_SYSFS = ("class/net", "devices/system", "devices/virtual/net", "fs/cgroup", "kernel")
INBOX: Mapping[str, str] = {}


def install(share: Path, spec: str, module: Mapping[str, str] | None = INBOX) -> None:
    """Make `share`/sys show these cards, and write the script that makes their device nodes.

    `module` holds further files for /sys/module/amdgpu. None stands for a driver that is not loaded.
    """
    with public_umask(), tempfile.TemporaryDirectory(dir=share) as scratch:
        new = Path(scratch)
        write_tree(new, spec, amdgpu_loaded=module is not None)
        if module and (new / "sys/module/amdgpu").exists():
            attributes(new / "sys/module/amdgpu", module)
        for part in (*REAL_SYSFS, "block", "dev/block", "dev/char", "firmware"):
            (new / "sys" / part).mkdir(parents=True, exist_ok=True)
        (share / "sys").mkdir(exist_ok=True)
        _replace(share / "sys", new / "sys", Path())
        write(share / "real-sysfs", "\n".join(REAL_SYSFS) + "\n")
        write(share / "devices.sh", _device_script(new))


def _replace(old: Path, new: Path, folder: Path) -> None:
    """Swap the trees' contents around the mount points, which have to stay where they are."""
    for name in {entry.name for tree in (old, new) for entry in (tree / folder).iterdir()}:
        path = folder / name
        if str(path) in REAL_SYSFS and (old / path).exists():
            continue
        if (old / path).exists() and any(Path(part).is_relative_to(path) for part in REAL_SYSFS):
            _replace(old, new, path)
            continue
        if (old / path).exists():
            shutil.rmtree(old / path)
        if os.path.lexists(new / path):
            (new / path).rename(old / path)


def _device_script(tree: Path) -> str:
    # Null devices: they open under any device policy, and never reach a card that this machine may have.
    lines = ["rm -rf /dev/kfd /dev/dri"]
    for node in sorted(path for path in (tree / "dev").rglob("*") if path.is_file()):
        path = "/" / node.relative_to(tree)
        group = "video" if node.name.startswith("card") else "render"
        lines += [f"mkdir -p -m 0755 {path.parent}", f"mknod -m 0660 {path} c 1 3", f"chgrp {group} {path}"]
    return "\n".join(lines) + "\n"
