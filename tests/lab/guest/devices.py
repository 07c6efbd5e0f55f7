"""The bound cards, read from /sys as the calling process sees it."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..cards.models import AMD, MODELS, Model, gfx_name

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
PCI_DEVICES = Path("/sys/bus/pci/devices")


@dataclass(frozen=True)
class Gpu:
    pci: str
    model: Model
    render_node: Path

    @property
    def gfx(self) -> str:
        return gfx_name(self.model.gfx_target_version)

    @property
    def bus(self) -> int:
        return int(self.pci.split(":")[1], 16)

    @property
    def total(self) -> int:
        return int(self._read("mem_info_vram_total") or 0)

    @property
    def free(self) -> int:
        return self.total - int(self._read("mem_info_vram_used") or 0)

    @property
    def rocm_uuid(self) -> str | None:
        unique_id = self._read("unique_id")
        return f"GPU-{unique_id}" if unique_id else None

    @property
    def vulkan_uuid(self) -> str:
        """RADV makes it from the PCI address."""
        return f"00000000-{self.bus:02x}00-0000-0000-000000000000"

    @property
    def vulkan_name(self) -> str:
        chip = self.model.chip if self.model.chip.isidentifier() else self.gfx
        return f"{self.model.name} (RADV {chip.upper()})"

    def _read(self, name: str) -> str:
        path = PCI_DEVICES / self.pci / name
        return path.read_text().strip() if path.exists() else ""


def open_error(node: Path) -> OSError | None:
    try:
        os.close(os.open(node, os.O_RDWR))
    except OSError as error:
        return error
    return None


def rocm_order() -> list[Gpu]:
    """The cards that have a KFD node, in the order of those nodes."""
    by_node = {gpu.render_node.name: gpu for gpu in _bound()}
    found = []
    for node in sorted(KFD_NODES.glob("*"), key=lambda path: int(path.name)):
        properties = dict(line.split() for line in (node / "properties").read_text().splitlines())
        if gpu := by_node.get(f"renderD{properties['drm_render_minor']}"):
            found.append(gpu)
    return found


def mesa_installed() -> bool:
    return any(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))


def vulkan_order() -> list[Gpu]:
    """The cards that RADV can open, last address first, so that an index taken from any other order is wrong."""
    usable = [gpu for gpu in _bound() if mesa_installed() and not open_error(gpu.render_node)]
    return sorted(usable, key=lambda gpu: gpu.pci, reverse=True)


def _bound() -> list[Gpu]:
    models = {model.device: model for model in MODELS.values() if model.vendor == AMD}
    found = []
    for node in Path("/sys/class/drm").glob("renderD*"):
        card = (node / "device").resolve()
        if model := models.get(int((card / "device").read_text(), 16)):
            found.append(Gpu(card.name, model, Path("/dev/dri", node.name)))
    return found
