"""Real rocBLAS kernel files, from Debian's package."""

from pathlib import Path

from .cache import cached
from .system import run


def gfx906_kernels(debian: Path) -> Path:
    """A folder with gfx906's files and their index, from the repository at `debian`."""
    (package,) = debian.glob("pool/*/main/librocblas0_*.deb")

    def fill(folder: Path) -> None:
        script = 'dpkg-deb --fsys-tarfile "$1" | tar -x -C "$2" --wildcards "*gfx906*" "*/TensileLibrary.dat"'
        run("bash", "-o", "pipefail", "-c", script, "-", package, folder, timeout=600)

    return cached("rocblas-gfx906", package.name, fill)
