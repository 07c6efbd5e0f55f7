"""Installs community.docker into this virtual environment, without the rest of the `ansible` bundle on PyPI."""

from __future__ import annotations

import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

REQUIREMENTS = Path(__file__).parent.parent / "requirements-compose.txt"
COLLECTIONS = tuple(f"ansible_collections/community/{name}/" for name in ("docker", "library_inventory_filtering_v1"))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*download, "--dest", scratch, f"--requirement={REQUIREMENTS}"], check=True, timeout=900)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(
                sysconfig.get_path("purelib"), [name for name in wheel.namelist() if name.startswith(COLLECTIONS)]
            )


if __name__ == "__main__":
    main()
