"""The root file system of a bare Debian server."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .cache import cached
from .system import LabError, run

CODENAMES = {"debian13": "trixie", "debian12": "bookworm"}
DEFAULT_OS = "debian13"
USER = "lab"
PACKAGES = (
    "ca-certificates",
    "dbus",
    "iproute2",
    "kmod",
    "libpam-systemd",
    "openssh-server",
    "procps",
    "python3",
    "python3-apt",
    "sudo",
    "systemd",
    "systemd-sysv",
    "udev",
)
# Runs inside the new system.
CUSTOMIZE = f"""
useradd --create-home --uid 1000 --shell /bin/bash --groups sudo {USER}
echo '{USER} ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/{USER}
chmod 0440 /etc/sudoers.d/{USER}
echo LANG=C.UTF-8 > /etc/default/locale
rm -f /etc/ssh/ssh_host_*
# Timers would change files behind a test's back.
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer e2scrub_all.timer
# Spares every host the jobs of a first boot.
journalctl --update-catalog
touch /etc/.updated /var/.updated
"""


@dataclass(frozen=True)
class RootFs:
    codename: str
    tree: Path
    upstream_sources: Path
    """The apt sources that it was built from. The tree itself has none."""


def build(os_name: str = DEFAULT_OS, extra_packages: Sequence[str] = ()) -> RootFs:
    if os_name not in CODENAMES:
        raise LabError(f"Unknown system {os_name!r}. Choose from: {', '.join(CODENAMES)}")
    codename = CODENAMES[os_name]
    packages = sorted({*PACKAGES, *extra_packages})

    def fill(folder: Path) -> None:
        tree = folder / "tree"
        run(
            # In a mount namespace of its own, a killed build leaves no mounts.
            *("unshare", "--mount", "mmdebstrap", "--variant=apt", f"--include={','.join(packages)}"),
            '--customize-hook=chroot "$1" sh -ec "$CUSTOMIZE"',
            *(codename, tree),
            env={"CUSTOMIZE": CUSTOMIZE},
            timeout=1800,
        )
        (tree / "etc/apt/sources.list").rename(folder / "sources.list")
        (tree / "etc/resolv.conf").unlink(missing_ok=True)
        (tree / "etc/resolv.conf").touch()

    folder = cached(f"rootfs-{codename}", (packages, CUSTOMIZE), fill)
    return RootFs(codename, folder / "tree", folder / "sources.list")
