"""The plan's `amdgpu` part: what the kernel driver needs."""

from __future__ import annotations

from typing import Any

from .cards import Choice
from .report import Report
from .serving import Driver
from .systems import missing_packages
from .table.systems import System
from .versions import version
from .wishes import Wishes


def current_driver(facts: dict[str, Any]) -> Driver:
    """The driver that is loaded, or that modprobe would load."""
    driver, kernel = facts.get("driver", {}), facts.get("kernel", {}).get("running")
    on_disk = driver.get("on_disk", {}).get(kernel) or {}
    if (driver.get("origin") or on_disk.get("origin")) == "dkms":
        module = driver.get("version") or next(iter(driver.get("dkms_versions", [])), "").partition("-")[0]
        return Driver(f"DKMS {module or 'of unknown version'}", version(module) or None, is_dkms=True)
    return Driver(f"inbox {kernel or 'of unknown version'}", version(kernel or "") or None, is_dkms=False)


def _check_blocks(facts: dict[str, Any], choice: Choice, report: Report) -> None:
    arguments = facts.get("kernel", {}).get("arguments", [])
    if choice.unbound and (blocks := [word for word in arguments if word in ("nomodeset", "amdgpu.modeset=0")]):
        message = f"The kernel was started with {blocks[0]}, and amdgpu then takes no card."
        report.refuse("driver-blocked", message, "Remove it from /etc/default/grub, run update-grub and reboot.")
    for name in facts.get("driver", {}).get("blacklists", []):
        report.warn(f"{name} keeps amdgpu from loading at boot, so Ollama will not start after one. Remove that line.")


def plan_driver(
    facts: dict[str, Any], wishes: Wishes, system: System | None, choice: Choice, report: Report
) -> dict[str, Any]:
    driver, kernel = facts.get("driver", {}), facts.get("kernel", {}).get("running")
    has_dkms = current_driver(facts).is_dkms or bool(driver.get("dkms_versions"))
    if has_dkms and wishes.amdgpu_driver == "inbox":
        message = "amdgpu_driver is inbox, and the host has AMD's DKMS driver."
        report.refuse("driver-mismatch", message, "Use amdgpu_driver: auto, or remove it with `amdgpu-uninstall`.")
    _check_blocks(facts, choice, report)
    packages = [system.firmware_package] if system and not has_dkms else []
    if system and kernel and not driver.get("loaded") and not driver.get("on_disk", {}).get(kernel):
        if system.id == "ubuntu":
            packages.append(f"linux-modules-extra-{kernel}")
        else:
            message = f"The kernel {kernel} has no amdgpu module. Debian's cloud kernels have none."
            report.refuse("kernel-without-amdgpu", message, "Install linux-image-amd64 and boot it.")
    missing = missing_packages(facts, packages)
    return {
        "driver": "dkms" if has_dkms else "inbox",
        "missing_packages": missing,
        "firmware_suite": system.codename if system and system.id == "debian" and missing else None,
        "unbound": choice.unbound,
        "load": bool(choice.unbound) or driver.get("loaded") is False,
    }
