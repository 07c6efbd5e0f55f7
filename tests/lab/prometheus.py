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


def command(name: str) -> list[str]:
    """Debian's Alertmanager reads its templates from /usr/share, so it gets the unpacked one in a view of its own."""
    path = program(name)
    if name != "prometheus-alertmanager":
        return [str(path)]
    in_view = 'mount --bind "$0" /usr/share && exec "$@"'
    return [
        "unshare",
        "--mount",
        "--propagation=private",
        "sh",
        "-c",
        in_view,
        str(path.parents[1] / "share"),
        str(path),
    ]
