"""Folders that are slow to build, kept under a name that covers their inputs."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

from .paths import CACHE
from .system import locked, public_umask, run


def cached(name: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` fills. A folder that exists is complete."""
    final = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    if final.is_dir():
        return final
    with public_umask(), locked(CACHE / "locks" / name, timeout=3600):
        if not final.is_dir():
            print(f"lab: building {name}", file=sys.stderr)
            partial = CACHE / f"{name}.partial"
            run("rm", "-rf", "--one-file-system", partial, timeout=300)
            partial.mkdir()
            build(partial)
            partial.rename(final)
    return final
