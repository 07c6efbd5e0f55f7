"""A real registry for models: Debian's docker-registry, unpacked into the cache."""

import contextlib
import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import network, rootfs, sources
from .cache import cached
from .system import run, wait_for, write
from .upstream import Upstream


def _unpack(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        debs = Upstream(rootfs.build(), ("main",), Path(scratch)).download(["docker-registry"])
        run("dpkg-deb", "--extract", next(deb for deb in debs if deb.name.startswith("docker-registry_")), folder)


@contextlib.contextmanager
def serve(address: str, folder: Path) -> Iterator[int]:
    """Gives the port. Use it under a host name: Ollama pulls only blobs that are redirected to another host."""
    program = cached("docker-registry", rootfs.DEFAULT_OS, _unpack) / "usr/bin/docker-registry"
    with socket.create_server((address, 0)) as free:
        port = int(free.getsockname()[1])
    with sources.serve(address) as blobs:
        blobs.folder = folder / "storage"
        settings = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(blobs.folder)}},
            "middleware": {"storage": [{"name": "redirect", "options": {"baseurl": blobs.url}}]},
            "http": {"addr": f"{address}:{port}"},
        }
        write(folder / "registry.yml", json.dumps(settings))
        with subprocess.Popen([program, "serve", folder / "registry.yml"]) as registry:
            try:
                wait_for("the registry", lambda: network.accepts(address, port), 30)
                yield port
            finally:
                registry.terminate()
