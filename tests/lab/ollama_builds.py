"""Real CPU-only builds of Ollama."""

import shutil
import tempfile
import urllib.request
from pathlib import Path

from .cache import cached
from .system import run

OFFICIAL = "https://github.com/ollama/ollama/releases/download"
# conda-forge's builds want a newer C++ runtime than Debian 12 has.
CXX_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")


def archive_name(version: str, addon: str = "") -> str:
    suffix = "tar.zst" if tuple(map(int, version.split("."))) >= (0, 14) else "tgz"
    return f"ollama-linux-amd64{addon}.{suffix}"


def build(version: str) -> Path:
    """A folder with bin/ollama, lib/ollama and, where the build needs it, the C++ runtime in lib."""

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            fetch = _from_conda if shutil.which("micromamba") else _from_github
            prefix = fetch(version, Path(scratch))
            (folder / "bin").mkdir()
            shutil.copy(prefix / "bin/ollama", folder / "bin")
            shutil.copytree(prefix / "lib/ollama", folder / "lib/ollama", symlinks=True, ignore=_gpu_back_ends)
            for name in CXX_RUNTIME:
                if (prefix / "lib" / name).exists():
                    shutil.copy(prefix / "lib" / name, folder / "lib")

    return cached(f"ollama-{version}", version, fill)


def _gpu_back_ends(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_dir()]


def _from_conda(version: str, scratch: Path) -> Path:
    prefix = scratch / "prefix"
    run(
        *("micromamba", "create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"),
        f"ollama={version}=cpu*",
        timeout=1800,
    )
    return prefix


def _from_github(version: str, scratch: Path) -> Path:
    archive = scratch / archive_name(version)
    with urllib.request.urlopen(f"{OFFICIAL}/v{version}/{archive.name}", timeout=60) as body, archive.open("wb") as out:
        shutil.copyfileobj(body, out)
    run("tar", "--extract", "--exclude=cuda_*", "--file", archive, "--directory", scratch, timeout=1800)
    return scratch
