"""The part of Debian's archive that hosts can install from."""

import tempfile
from pathlib import Path

from . import aptrepo
from .cache import cached
from .rootfs import RootFs
from .system import run, write

# Add a name here, and the next `up` serves it with its dependencies.
PACKAGES = (
    "firmware-amd-graphics",
    "libvulkan1",
    "mesa-vulkan-drivers",
    "vulkan-tools",
    "zstd",
)
COMPONENTS = ("main", "non-free-firmware")
KEYRING = "/usr/share/keyrings/lab-archive-keyring.asc"


def repository(rootfs: RootFs) -> Path:
    key = aptrepo.signing_key("debian")

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            components: dict[str, list[Path]] = {name: [] for name in COMPONENTS}
            for deb in _download(rootfs, Path(scratch)):
                area = run("dpkg-deb", "--field", deb, "Section").partition("/")[0]
                components[area if area in components else "main"].append(deb)
            aptrepo.write_repository(folder, rootfs.codename, components, key, origin="Debian")

    inputs = (sorted(PACKAGES), COMPONENTS, rootfs.tree.parent.name, key.public.read_text())
    return cached(f"apt-{rootfs.codename}", inputs, fill)


def configure(tree: Path, url: str, codename: str) -> None:
    """Point a host's apt at the mirror, without the component that holds firmware."""
    write(tree / KEYRING.lstrip("/"), aptrepo.signing_key("debian").public.read_text())
    write(tree / "etc/apt/sources.list.d/debian.sources", aptrepo.source(url, codename, "main", KEYRING))


def _download(rootfs: RootFs, scratch: Path) -> list[Path]:
    """Fetch what `rootfs` would have to fetch, leaving this machine's own apt state alone."""
    for folder in ("lists/partial", "archives/partial"):
        (scratch / folder).mkdir(parents=True)
    sources = rootfs.upstream_sources.read_text().replace(" main\n", f" {' '.join(COMPONENTS)}\n")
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
    env = {"APT_CONFIG": str(scratch / "apt.conf")}
    run("apt-get", "update", "--error-on=any", env=env, timeout=600)
    run("apt-get", "install", "--yes", "--download-only", *PACKAGES, env=env, timeout=1800)
    return sorted((scratch / "archives").glob("*.deb"))
