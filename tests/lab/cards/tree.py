"""Puts the whole tree together."""

from pathlib import Path

from . import amdgpu, kfd, pci
from .files import attributes, class_member, link
from .spec import Card, parse


def write_tree(root: Path, spec: str, amdgpu_loaded: bool = True) -> list[Card]:
    """Write `root`/sys for these cards, and an empty file in `root`/dev for each device node."""
    cards = parse(spec, amdgpu_loaded)
    sys = root / "sys"
    for folder in ("sys/bus/pci/devices", "sys/class/drm", "sys/class/hwmon", "sys/module", "dev"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for card in cards:
        device = pci.write(sys, card)
        if card.drm_card is not None:
            _drm_node(root, device, f"card{card.drm_card}", card.drm_card)
        if card.render_minor is not None:
            _drm_node(root, device, f"renderD{card.render_minor}", card.render_minor)
        if card.driver == "amdgpu":
            amdgpu.write(sys, device, card)
    drivers = {card.driver for card in cards if card.driver}
    for driver in drivers:
        # No `version` file: of the amdgpu builds, only AMD's DKMS one has it.
        module = sys / "module" / driver.replace("-", "_")
        attributes(module, {"initstate": "live", "refcnt": 0, "taint": "", "coresize": 14680064})
        link(sys / "bus/pci/drivers" / driver / "module", module)
    if "amdgpu" in drivers:
        attributes(sys / "module/amdgpu/parameters", {"gpu_recovery": -1, "noretry": -1, "runpm": -1})
        kfd.write(sys, cards)
        (root / "dev/kfd").touch()
    return cards


def _drm_node(root: Path, device: Path, name: str, minor: int) -> None:
    folder = device / "drm" / name
    uevent = f"MAJOR=226\nMINOR={minor}\nDEVNAME=dri/{name}\nDEVTYPE=drm_minor"
    attributes(folder, {"dev": f"226:{minor}", "uevent": uevent})
    class_member(root / "sys", "drm", folder, device)
    (root / "dev/dri").mkdir(exist_ok=True)
    (root / "dev/dri" / name).touch()
