"""What a host has changed on its disk, read from the upper layer of its overlay."""

import hashlib
import os
import stat
from fnmatch import fnmatch
from pathlib import Path

# What changes when somebody merely logs in and looks.
IGNORED = (
    "/tmp",
    "/var/cache/apt/*.bin",
    "/var/lib/lastlog",
    "/var/lib/sudo",
    "/var/lib/systemd/timers",
    "/var/lib/wtmpdb",
    "/var/log",
    "/var/tmp",
    "*/.ansible",
    "*/.sudo_as_admin_successful",
    "*/__pycache__",
)


def take(upper: Path, lower: Path) -> dict[str, str]:
    """Describe each path that differs from the bare system: mode, owner and content, but no times."""
    found: dict[str, str] = {}
    pending = list(upper.iterdir())
    while pending:
        path = pending.pop()
        relative = path.relative_to(upper)
        if any(fnmatch(f"/{relative}", pattern) for pattern in IGNORED):
            continue
        now = _describe(path)
        if now != _describe(lower / relative):
            found[f"/{relative}"] = now
        if path.is_dir() and not path.is_symlink():
            pending += path.iterdir()
    return dict(sorted(found.items()))


def _describe(path: Path) -> str:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    if stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:  # overlayfs's mark for a deleted file
        return "absent"
    content = ""
    if stat.S_ISLNK(status.st_mode):
        content = str(path.readlink())
    elif stat.S_ISREG(status.st_mode):
        content = hashlib.sha256(path.read_bytes()).hexdigest()
    elif "trusted.overlay.opaque" in os.listxattr(path):
        content = "new"
    return f"{stat.filemode(status.st_mode)} {status.st_uid}:{status.st_gid} {content}".rstrip()
