"""Gives kernels what the driver needs: extra modules, headers and a DKMS build."""

from __future__ import annotations

from typing import Any

from . import dkms
from .apt import Apt
from .changes import Changes, initramfs_chore
from .commands import last_lines
from .driver import has_module, natural_order
from .errors import HostError

# Ubuntu's later kernels have no separate package of extra modules.
_MERGED_MODULES = natural_order("6.15")


def packages_for(facts: dict[str, Any], kernel: str, origin: str) -> list[str]:
    """What is missing. On Ubuntu, linux-modules-extra holds amdgpu and the helpers that AMD's build needs too."""
    names = []
    splits_modules = facts["os"]["id"] == "ubuntu" and natural_order(kernel) < _MERGED_MODULES
    if splits_modules and (origin == "dkms" or not facts["driver"]["on_disk"].get(kernel)):
        names.append(f"linux-modules-extra-{kernel}")
    if origin == "dkms" and kernel not in facts["kernel"]["with_headers"]:
        names.append(f"linux-headers-{kernel}")
    return [name for name in names if facts["packages"].get(name, {}).get("state") != "installed"]


def finish_kernel_packages(changes: Changes, apt: Apt, facts: dict[str, Any]) -> None:
    """Completes a kernel upgrade that a failed DKMS build cut short."""
    packages = facts["packages"].items()
    unfinished = [name for name, package in packages if name.startswith("linux-") and package["state"] != "installed"]
    if (unfinished or dkms.has_leftover_override()) and changes.will("finish configuring the kernel's packages"):
        with dkms.no_automatic_builds():
            result = apt.finish_pending()
        if result.returncode:
            raise HostError(f"`dpkg --configure -a` fails. Repair that first:\n{last_lines(result.stderr)}")


def install_packages(changes: Changes, apt: Apt, facts: dict[str, Any], kernels: list[str], origin: str) -> list[str]:
    """Returns the kernels that can have the driver. Distributions withdraw an old kernel's headers."""
    able = []
    for kernel in kernels:
        missing = packages_for(facts, kernel, origin)
        withdrawn = [] if changes.check_mode else [name for name in missing if not apt.offered(name)]
        if withdrawn and not has_module(facts, kernel, origin):
            gone = f"apt offers no {' or '.join(withdrawn)}, so the kernel {kernel} cannot have the driver."
            if kernel != facts["kernel"]["running"] or len(kernels) == 1:
                raise HostError(f"{gone} Check the host's apt sources, or install a current kernel.")
            changes.warnings.append(f"{gone} It takes a reboot into {facts['kernel']['next']}.")
            continue
        if (offered := [name for name in missing if name not in withdrawn]) and changes.will(
            f"install {' '.join(offered)}"
        ):
            with dkms.no_automatic_builds():
                apt.install(offered)
        able.append(kernel)
    return able


def build_missing(changes: Changes, facts: dict[str, Any], kernels: list[str]) -> None:
    """Tries every kernel before it reports one that failed."""
    failures = []
    for kernel in kernels:
        if not has_module(facts, kernel, "dkms") and changes.will(f"build the driver for {kernel}"):
            changes.owe(initramfs_chore(kernel))
            try:
                dkms.build(facts["driver"]["dkms_versions"][-1], kernel)
            except HostError as error:
                failures.append(str(error))
    if failures:
        raise HostError("\n".join(failures))
