"""Debian's real archive, as a bare host would see it. This machine's own apt state is left alone."""

from collections.abc import Sequence
from pathlib import Path

from .rootfs import RootFs
from .system import run, write


class Upstream:
    def __init__(self, rootfs: RootFs, components: Sequence[str], scratch: Path) -> None:
        for folder in ("lists/partial", "archives/partial"):
            (scratch / folder).mkdir(parents=True)
        sources = rootfs.upstream_sources.read_text().replace(" main\n", f" {' '.join(components)}\n")
        write(scratch / "sources.list", sources)
        settings = {
            "Dir": rootfs.tree,
            "Dir::State": scratch,
            "Dir::State::status": rootfs.tree / "var/lib/dpkg/status",
            "Dir::Cache": scratch,
            "Dir::Log": scratch,
            "Dir::Etc::sourcelist": scratch / "sources.list",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "Debug::NoLocking": "true",
        }
        write(scratch / "apt.conf", "".join(f'{name} "{value}";\n' for name, value in settings.items()))
        self._archives = scratch / "archives"
        self._env = {"APT_CONFIG": str(scratch / "apt.conf")}
        run("apt-get", "update", "--error-on=any", env=self._env, timeout=600)

    def names(self, prefix: str) -> list[str]:
        return run("apt-cache", "pkgnames", prefix, env=self._env).split()

    def field(self, package: str, name: str) -> str:
        """A control field of the version that apt would install."""
        record = run("apt-cache", "show", "--no-all-versions", package, env=self._env)
        return record.partition(f"\n{name}: ")[2].partition("\n")[0]

    def download(self, packages: Sequence[str]) -> list[Path]:
        """The packages, with whatever a bare host lacks for them."""
        run("apt-get", "install", "--yes", "--download-only", *packages, env=self._env, timeout=1800)
        return sorted(self._archives.glob("*.deb"))
