"""Builds small Debian packages from a description."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .system import run, write


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    depends: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """Content by absolute path. A file that starts with #! is executable."""
    scripts: Mapping[str, str] = field(default_factory=dict)
    """Shell code by the name of a maintainer script."""
    architecture: str = "amd64"

    @property
    def exactly(self) -> str:
        """A dependency on this very version."""
        return f"{self.name} (= {self.version})"

    def build(self, folder: Path) -> Path:
        control = {
            "Package": self.name,
            "Version": self.version,
            "Architecture": self.architecture,
            "Maintainer": "Lab <packages@lab.invalid>",
            "Depends": ", ".join(self.depends),
            "Description": f"The lab's stand-in for {self.name}",
        }
        deb = folder / f"{self.name}_{self.version.rpartition(':')[2]}_{self.architecture}.deb"
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree")
            write(tree / "DEBIAN/control", "".join(f"{name}: {value}\n" for name, value in control.items() if value))
            for name, code in self.scripts.items():
                write(tree / "DEBIAN" / name, f"#!/bin/sh\nset -e\n{code}\n", 0o755)
            for name, text in self.files.items():
                write(tree / name.lstrip("/"), text, 0o755 if text.startswith("#!") else 0o644)
            run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", tree, deb)
        return deb
