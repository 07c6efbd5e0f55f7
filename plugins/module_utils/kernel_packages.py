"""The packages through which a distribution delivers new kernels."""

from __future__ import annotations

import re
from typing import Any

_META_PACKAGE = re.compile(r"linux-((image|headers)-(?!unsigned)[a-z]|generic|virtual)")


def meta_packages(packages: dict[str, Any]) -> list[str]:
    """Such as linux-image-amd64 or linux-generic-hwe-22.04: each depends on the newest kernel of its kind."""
    return sorted(name for name in packages if _META_PACKAGE.match(name))


def held_kernel_packages(packages: dict[str, Any]) -> list[str]:
    kernel_packages = (name for name in packages if name.startswith("linux-") and not name.startswith("linux-firmware"))
    return sorted(name for name in kernel_packages if packages[name]["held"])
