"""Lays out one host over the shared root file system, and boots it with systemd-nspawn."""

import platform
import uuid
from pathlib import Path

from . import bundle, cgroups, debian, hardware, network, ssh
from .guest.places import SHARE
from .host import Host
from .paths import PACKAGE
from .rootfs import RootFs
from .system import LabError, wait_for, write

INIT = "/usr/local/lib/gfxlab/init"
VRAM_DAEMON = "/usr/local/lib/gfxlab/vram"
MODULE = "kernel/drivers/gpu/drm/amd/amdgpu/amdgpu.ko.xz"
VRAM_UNIT = f"""[Unit]
Description=VRAM count of the simulated cards

[Service]
ExecStart={VRAM_DAEMON}
"""
# udev stays off where /sys is read-only, but a server has it, and `udevadm control` needs it.
UDEV_UNITS = ("systemd-udevd.service", "systemd-udevd-control.socket", "systemd-udevd-kernel.socket")
# Runs in a mount namespace of its own, so the overlay goes when the host does.
BOOT = """
cd "$0"
mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,volatile overlay root
exec systemd-nspawn "$@"
"""


def start(host: Host, rootfs: RootFs, gpus: str, apt_url: str) -> None:
    for folder in (host.upper, host.share, host.folder / "work", host.folder / "root"):
        folder.mkdir(parents=True)
    host.lower.symlink_to(rootfs.tree)
    _write_identity(host)
    _write_simulation(host.upper)
    ssh.enrol(host.upper, host.address)
    debian.configure(host.upper, apt_url, rootfs.codename)
    hardware.install(host.share, gpus)
    host.set_faults()
    nspawn = [
        f"--directory={host.folder / 'root'}",
        f"--machine=gfx-{host.name}",
        f"--hostname={host.name}",
        f"--bind={host.share}:{SHARE}",
        f"--network-bridge={network.BRIDGE}",
        "--register=no",
        "--keep-unit",
        "--console=read-only",
        "--link-journal=no",
        "--resolv-conf=off",
        "--timezone=off",
        # systemd enforces DevicePolicy= with BPF.
        "--system-call-filter=bpf",
        INIT,
        f"{host.address}/{network.PREFIX_LENGTH}",
    ]
    cgroups.spawn(
        host.name,
        ["unshare", "--mount", "sh", "-ec", BOOT, host.folder, *nspawn],
        host.console_log,
        # nspawn's lock files would outlive a killed host.
        {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1", "SYSTEMD_NSPAWN_LOCK": "0"},
    )


def wait_until_booted(host: Host) -> None:
    def reachable() -> bool:
        cgroups.require_running(host.name, host.console_log)
        return network.accepts(host.address, 22)

    wait_for(f"sshd on {host.name} (see {host.console_log})", reachable, 120)
    if host.run("systemctl is-system-running --wait", check=False, timeout=120).returncode:
        raise LabError(f"{host.name} did not boot cleanly:\n{host.run('systemctl --failed', check=False).stdout}")


def clean_up() -> None:
    """Remove the folders that a killed systemd-nspawn leaves."""
    for folder in Path("/run/systemd/nspawn/propagate").glob("gfx-gpu[0-9][0-9]"):
        folder.rmdir()


def _write_identity(host: Host) -> None:
    write(host.upper / "etc/hostname", f"{host.name}\n")
    write(host.upper / "etc/hosts", f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {host.name}\n")
    write(host.upper / "etc/machine-id", f"{uuid.uuid4().hex}\n", 0o444)


def _write_simulation(tree: Path) -> None:
    write(tree / INIT.lstrip("/"), (PACKAGE / "guest/init.sh").read_text(), 0o755)
    write(tree / VRAM_DAEMON.lstrip("/"), bundle.program("vram"), 0o755)
    write(tree / "usr/local/bin/vulkaninfo", bundle.program("vulkaninfo"), 0o755)
    write(tree / "usr/lib/modules" / platform.release() / MODULE, "")
    units = tree / "etc/systemd/system"
    write(units / "gfxlab-vram.service", VRAM_UNIT)
    (units / "multi-user.target.wants").mkdir()
    (units / "multi-user.target.wants/gfxlab-vram.service").symlink_to("../gfxlab-vram.service")
    for unit in UDEV_UNITS:
        write(units / f"{unit}.d/lab.conf", "[Unit]\nConditionPathIsReadWrite=\n")
