"""Picks the lab's two kernels from those that Debian offers."""

import re
from typing import NamedTuple

from .deb import Package
from .system import LabError
from .upstream import Upstream

IMAGE = "linux-image-"
HEADERS = "linux-headers-"
META = "linux-image-amd64"


class Kernels(NamedTuple):
    """Release names, as `uname -r` prints them."""

    old: str
    new: str


def pick(upstream: Upstream) -> Kernels:
    """The current kernel, and the last one of its series before it."""
    new = next(word for word in upstream.field(META, "Depends").split() if word.startswith(IMAGE)).removeprefix(IMAGE)
    series = ".".join(new.split(".")[:2])
    images, headers = (
        {name.removeprefix(kind) for name in upstream.names(f"{kind}{series}.")} for kind in (IMAGE, HEADERS)
    )
    older = [name for name in images & headers if re.search(r"\d-amd64$", name) and _numbers(name) < _numbers(new)]
    if not older:
        raise LabError(f"Debian offers no {series} kernel older than {new}, and the lab needs two.")
    return Kernels(max(older, key=_numbers), new)


def packages(release: str) -> list[str]:
    return [IMAGE + release, HEADERS + release]


def old_meta_package(upstream: Upstream, kernels: Kernels) -> Package:
    """Debian keeps old kernels, but not their meta packages. With this one, an upgrade brings the new kernel."""
    return Package(META, upstream.field(IMAGE + kernels.old, "Version"), [IMAGE + kernels.old])


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release.removesuffix("-amd64"))]
