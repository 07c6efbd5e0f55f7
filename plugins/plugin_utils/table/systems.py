"""The compatibility table: operating systems."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class System:
    id: str
    version: str
    codename: str
    firmware_package: str

    def __str__(self) -> str:
        return f"{self.id.capitalize()} {self.version}"


SYSTEMS = (
    System("ubuntu", "22.04", "jammy", "linux-firmware"),
    System("ubuntu", "24.04", "noble", "linux-firmware"),
    System("debian", "12", "bookworm", "firmware-amd-graphics"),
    System("debian", "13", "trixie", "firmware-amd-graphics"),
)
ARCHITECTURE = "x86_64"
VULKAN_PACKAGES = ("libvulkan1", "mesa-vulkan-drivers", "vulkan-tools")
