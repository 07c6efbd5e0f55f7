"""The ways in which a test can make the stand-in misbehave. docs/lab.md describes them."""

import json
from dataclasses import dataclass, field

from .places import FAULTS


@dataclass(frozen=True)
class Faults:
    garbage: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    lose_gpu: list[str] = field(default_factory=list)
    partial: bool = False
    unknown_log: bool = False


def read() -> Faults:
    return Faults(**json.loads(FAULTS.read_text())) if FAULTS.exists() else Faults()
