"""Debian's nginx, unpacked to run on this machine's loopback."""

import tempfile
from pathlib import Path

from . import rootfs
from .cache import cached
from .system import run
from .upstream import Upstream


def program() -> Path:
    """Debian 12's, whose libraries a later Debian has too. Installing it instead would open port 80 here."""

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for deb in Upstream(rootfs.build("debian12"), ["main"], Path(scratch)).download(["nginx"]):
                if deb.name.startswith("nginx"):
                    run("dpkg-deb", "--extract", deb, folder, timeout=300)

    return cached("nginx", "debian12", fill) / "usr/sbin/nginx"
