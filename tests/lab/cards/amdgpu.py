"""What the amdgpu driver adds to a card's folder."""

from pathlib import Path

from .files import attributes, class_member
from .models import GIB, IDLE_VRAM
from .spec import Card

MICRO = 1_000_000


def write(sys: Path, folder: Path, card: Card) -> None:
    model = card.model
    values = {
        "mem_info_vram_total": model.vram,
        "mem_info_vram_used": IDLE_VRAM,
        "mem_info_vis_vram_total": model.vram if model.integrated else min(model.vram, model.bar),
        "mem_info_vis_vram_used": IDLE_VRAM,
        "mem_info_gtt_total": 32 * GIB,
        "mem_info_gtt_used": IDLE_VRAM,
        "gpu_busy_percent": 0,
        "vbios_version": model.vbios,
        "power_dpm_force_performance_level": "auto",
    }
    if not model.integrated:
        values |= {"mem_info_vram_vendor": "samsung", "mem_busy_percent": 0}
    if card.unique_id:
        values["unique_id"] = f"{card.unique_id:016x}"
    if model.has_ras:
        values["serial_number"] = f"6922{card.bus:08d}"
        attributes(folder / "ras", dict.fromkeys(("gfx_err_count", "umc_err_count"), "ue: 0\nce: 0"))
    attributes(folder, values)
    # Other sensors come first on a real host, so this number is not the card's.
    hwmon = folder / "hwmon" / f"hwmon{2 + (card.drm_card or 0)}"
    attributes(hwmon, _sensors(card))
    class_member(sys, "hwmon", hwmon, folder)


def _sensors(card: Card) -> dict[str, object]:
    values: dict[str, object] = {"name": "amdgpu", "freq1_input": 925 * MICRO, "freq1_label": "sclk"}
    if card.model.integrated:
        return values | {"temp1_input": 41000, "temp1_label": "edge", "power1_input": 9 * MICRO, "power1_label": "PPT"}
    values |= {"freq2_input": 350 * MICRO, "freq2_label": "mclk"}
    for number, (label, degrees) in enumerate((("edge", 34), ("junction", 36), ("mem", 33)), start=1):
        values |= {
            f"temp{number}_label": label,
            f"temp{number}_input": degrees * 1000,
            f"temp{number}_crit": 100000,
            f"temp{number}_emergency": 105000,
        }
    caps = dict.fromkeys(("power1_cap", "power1_cap_default", "power1_cap_max"), card.model.watts * MICRO)
    return values | caps | {"power1_cap_min": 0, "power1_average": 19 * MICRO, "power1_label": "PPT"}
