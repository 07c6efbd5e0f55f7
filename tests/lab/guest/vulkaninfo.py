"""Prints the simulated cards in the text format of vulkaninfo, with fewer sections and fields."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from ..cards.models import AMD, GIB
from . import devices

API_VERSION = ("1.4.305", 4210993)
NO_DRIVER = "vkCreateInstance failed with ERROR_INCOMPATIBLE_DRIVER"


@dataclass(frozen=True)
class Device:
    name: str
    vendor: int
    device: int
    kind: str
    uuid: str
    driver: str
    driver_version: tuple[str, int]
    memory: int
    bus: int | None

    def identity(self) -> dict[str, object]:
        return {
            "vendorID": f"0x{self.vendor:04x}",
            "deviceID": f"0x{self.device:04x}",
            "deviceType": f"PHYSICAL_DEVICE_TYPE_{self.kind}",
            "deviceName": self.name,
        }

    def driver_fields(self) -> dict[str, object]:
        return {
            "driverID": f"DRIVER_ID_MESA_{self.driver.upper()}",
            "driverName": self.driver,
            "driverInfo": "Mesa 25.0.7",
            "conformanceVersion": "1.4.0.0",
        }


LLVMPIPE = Device(
    name="llvmpipe (LLVM 19.1.7, 256 bits)",
    vendor=0x10005,
    device=0,
    kind="CPU",
    uuid="6d657361-3235-2e30-2e37-000000000000",
    driver="llvmpipe",
    driver_version=("0.0.1", 1),
    memory=64 * GIB,
    bus=None,
)


def _radv(gpu: devices.Gpu) -> Device:
    kind = "INTEGRATED_GPU" if gpu.model.integrated else "DISCRETE_GPU"
    version = ("25.0.7", 104857607)
    return Device(gpu.vulkan_name, AMD, gpu.model.device, kind, gpu.vulkan_uuid, "radv", version, gpu.total, gpu.bus)


def _heading(title: str, rule: str) -> None:
    print(f"{title}\n{rule * len(title)}")


def _fields(values: Mapping[str, object]) -> None:
    width = max(map(len, values))
    for name, value in values.items():
        print(f"\t{name:{width}} = {value}")


def _section(title: str, values: Mapping[str, object]) -> None:
    _heading(f"VkPhysicalDevice{title}:", "-")
    _fields(values)
    print()


def _print_summary(device: Device) -> None:
    versions = {"apiVersion": API_VERSION[0], "driverVersion": device.driver_version[0]}
    _fields({**versions, **device.identity(), **device.driver_fields(), "deviceUUID": device.uuid})


def _print_in_full(device: Device) -> None:
    versions = {"apiVersion": "{} ({})".format(*API_VERSION), "driverVersion": "{} ({})".format(*device.driver_version)}
    _section("Properties", {**versions, **device.identity(), "pipelineCacheUUID": LLVMPIPE.uuid})
    _section("Limits", {"maxImageDimension1D": 16384, "maxImageDimension2D": 16384})
    if device.bus is not None:
        _section("PCIBusInfoPropertiesEXT", {"pciDomain": 0, "pciBus": device.bus, "pciDevice": 0, "pciFunction": 0})
    _section("Vulkan11Properties", {"deviceUUID": device.uuid, "deviceNodeMask": 0, "deviceLUIDValid": "false"})
    _section("Vulkan12Properties", {k: v for k, v in device.driver_fields().items() if k != "conformanceVersion"})
    _heading("VkPhysicalDeviceMemoryProperties:", "=")
    print("memoryHeaps: count = 1\n\tmemoryHeaps[0]:")
    print(f"\t\tsize   = {device.memory} (0x{device.memory:08x}) ({device.memory / GIB:.2f} GiB)")
    print("\t\tflags: count = 1\n\t\t\tMEMORY_HEAP_DEVICE_LOCAL_BIT\n\n")


def main() -> str | None:
    summary = sys.argv[1:] == ["--summary"]
    if not summary and sys.argv[1:] not in ([], ["--text"]):
        return "The simulated vulkaninfo knows only --text and --summary."
    if not devices.mesa_installed():
        return NO_DRIVER
    found = [*map(_radv, devices.vulkan_order()), LLVMPIPE]
    print("'DISPLAY' environment variable not set... skipping surface info", file=sys.stderr)
    print("==========\nVULKANINFO\n==========\n\nVulkan Instance Version: 1.4.309\n\n")
    if not summary:
        # The real tool names every device here too, before the `GPU0:` headings.
        _heading("Layers: count = 1", "=")
        print("VK_LAYER_MESA_device_select (Linux device selection layer) Vulkan version 1.4.303, layer version 1:")
        print(f"\tLayer Extensions: count = 0\n\tDevices: count = {len(found)}")
        for index, device in enumerate(found):
            print(f"\t\tGPU id = {index} ({device.name})\n\t\tLayer-Device Extensions: count = 0\n")
    _heading("Devices:" if summary else "Device Properties and Extensions:", "=")
    for index, device in enumerate(found):
        print(f"GPU{index}:")
        (_print_summary if summary else _print_in_full)(device)
    return None
