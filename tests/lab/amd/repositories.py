"""Lays the packages out as AMD's two sites do."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import aptrepo
from ..cache import cached
from ..deb import Package
from ..kernels import Kernels
from ..rootfs import CODENAMES
from . import driver, rocm, rocm_core_sdk

CLASSIC_KEY = "amd"
NEW_KEY = "amd-new"
SUITES = {"jammy": "22.04", "noble": "24.04"}

# Packages by the repository's path and the suite.
Content = Mapping[tuple[str, str], Sequence[Package]]


def classic(kernels: Kernels) -> Path:
    """The driver, and ROCm up to 7.2.4."""
    content = {}
    for suite, ubuntu in SUITES.items():
        for name in driver.RELEASES:
            content[f"amdgpu/{name}/ubuntu", suite] = driver.packages(name, ubuntu, kernels)
        for name in rocm.RELEASES:
            content[f"rocm/apt/{name}", suite] = rocm.packages(name, ubuntu)
    key = aptrepo.signing_key(CLASSIC_KEY)
    return _site(CLASSIC_KEY, content, "repo.radeon.com", key.public, "rocm/rocm.gpg.key")


def new_layout() -> Path:
    base = "rocm/packages-multi-arch"
    content = {(f"{base}/{system}", "stable"): rocm_core_sdk.packages() for system in CODENAMES}
    return _site(NEW_KEY, content, "AMD ROCm", aptrepo.signing_key(NEW_KEY).binary, f"{base}/gpg/rocm.gpg")


def _site(name: str, content: Content, origin: str, key_file: Path, key_path: str) -> Path:
    key = aptrepo.signing_key(name)

    def fill(folder: Path) -> None:
        for (path, suite), packages in content.items():
            with tempfile.TemporaryDirectory() as scratch:
                debs = [package.build(Path(scratch)) for package in packages]
                aptrepo.write_repository(folder / path, suite, {"main": debs}, key, origin)
        (folder / key_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(key_file, folder / key_path)

    return cached(f"apt-{name}", (content, origin, key.fingerprint, key_path), fill)
