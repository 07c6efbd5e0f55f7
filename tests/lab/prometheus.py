"""Debian 13's Prometheus, promtool, Alertmanager and node_exporter, unpacked to run on this machine."""

import tempfile
from pathlib import Path

from . import rootfs
from .cache import cached
from .system import run
from .upstream import Upstream

PACKAGES = ("prometheus", "prometheus-alertmanager", "prometheus-node-exporter", "promtool")


def program(name: str) -> Path:
    """Installing them instead would start their services here."""

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for deb in Upstream(rootfs.build("debian13"), ["main"], Path(scratch)).download(PACKAGES):
                if deb.name.partition("_")[0] in PACKAGES:
                    run("dpkg-deb", "--extract", deb, folder, timeout=300)

    return cached("prometheus", PACKAGES, fill) / "usr/bin" / name
