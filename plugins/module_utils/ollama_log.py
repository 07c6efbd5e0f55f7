"""Reads what one start of Ollama logged: the devices it found, and where each load put its bytes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from .redact import redact

MAX_LINE_LENGTH = 4000

_FIELD = re.compile(r'(?<!\w)(\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')
_LISTENING = re.compile(r"Listening on \S+:(\d+) \(version")
_LOAD_BEGINS = re.compile(r"starting (runner|llama[ -]server)\b.*sha256[-:]([0-9a-f]{64})")
_LOAD_MODEL = re.compile(r"(?:--model|-m) .*?sha256[-:]([0-9a-f]{64})")
_LOAD_ENDS = re.compile(r"(runner|llama-server) started in")
# llama.cpp's runner, and Ollama's own engine.
_BUFFER = re.compile(r"(?<!\S)(\S+) +(model|KV) buffer size *= *(\d+(?:\.\d+)?) *(MiB)")
_ENGINE_BUFFER = re.compile(
    r'(model weights|kv cache)"? +(?:device|buffer)=(\S+) +size="(\d+(?:\.\d+)?) (B|KiB|MiB|GiB)"'
)
_TROUBLE = re.compile(
    r"amdgpu is not supported|no compatible (rocm library|GPUs|amdgpu)|permissions not set up|kfd driver not loaded"
    r"|unsupported Radeon iGPU|amdgpu too old|failure during .*discovery|dropping (ROCm device|integrated GPU)"
    r"|Vulkan support disabled|failed to initialize ROCm|rocBLAS error|ROCm error"
)
_UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

# Lets the journal drop the request log, which is most of it.
RELEVANT = (
    "Listening on|inference compute|starting (runner|llama)|started in|buffer size|model weights|kv cache|"
    + _TROUBLE.pattern
)


@dataclass(frozen=True)
class Device:
    """One `inference compute` line."""

    library: str
    id: str
    pci: str | None
    line: str


@dataclass
class Load:
    """Bytes by the runner's device name, such as ROCm0 or CPU_Mapped."""

    sha256: str
    weights: dict[str, int] = field(default_factory=dict)
    cache: dict[str, int] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    finished: bool = False


@dataclass
class Start:
    port: int | None = None
    devices: list[Device] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    trouble: list[str] = field(default_factory=list)

    def last_load(self, sha256: str, earlier_loads: int = 0) -> Load | None:
        return next((load for load in reversed(self.loads[earlier_loads:]) if load.sha256 == sha256), None)


def place_of(device: str) -> str | None:
    """`cpu`, a back end, or None for a name that is not known. ROCm_Host is pinned system memory."""
    if device.startswith(("CPU", "AMX", "BLAS")) or device.endswith("_Host"):
        return "cpu"
    gpu = re.match(r"(ROCm|Vulkan|CUDA)(\d+|_Split)", device)
    return gpu[1].lower() if gpu else None


def _address(pci_id: str) -> str | None:
    if re.fullmatch(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", pci_id):
        return pci_id
    # 0.12.4 and 0.12.5 print bus:device.domain.
    short = re.fullmatch(r"([0-9a-f]{2}:[0-9a-f]{2})\.([0-9a-f]+)", pci_id)
    return f"{int(short[2], 16):04x}:{short[1]}.0" if short else None


def _device(line: str) -> Device:
    fields = {name: quoted or bare for name, quoted, bare in _FIELD.findall(line)}
    library, pci_id = fields.get("library", "").lower(), fields.get("pci_id", "").lower()
    return Device(library, fields.get("id", ""), _address(pci_id), line)


def _add_buffer(load: Load, line: str) -> None:
    if buffer := _BUFFER.search(line):
        device, kind, size, unit = buffer.groups()
    elif buffer := _ENGINE_BUFFER.search(line):
        kind, device, size, unit = buffer.groups()
    else:
        return
    # The last figure stands: a runner may log a trial layout before the real one.
    (load.weights if kind.startswith("model") else load.cache)[device] = int(float(size[:20]) * _UNITS[unit])
    load.lines.append(line)


def parse(lines: Iterable[str]) -> Start:
    """Given several starts, only the last counts."""
    start = Start()
    for whole_line in lines:
        line = redact(whole_line[:MAX_LINE_LENGTH].strip())
        if listening := _LISTENING.search(line):
            start = Start(port=int(listening[1][:5]))
        elif "inference compute" in line:
            start.devices.append(_device(line))
        elif begins := _LOAD_BEGINS.search(line):
            model = _LOAD_MODEL.search(line)
            start.loads.append(Load(model[1] if model else begins[2]))
        elif _TROUBLE.search(line):
            start.trouble.append(line)
        elif start.loads and _LOAD_ENDS.search(line):
            start.loads[-1].finished = True
        elif start.loads:
            _add_buffer(start.loads[-1], line)
    return start
