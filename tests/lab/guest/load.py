"""Retells the log of one load on the CPU as a load on a card, and books that card's VRAM."""

import re
from collections.abc import Callable
from pathlib import Path

from ..cards.models import MIB
from . import slog
from .discovery import Device
from .faults import Faults
from .vram import Allocation

# What a process takes on a card before it has loaded anything.
CONTEXT = 300 * MIB
PARTIAL_SHARE = 0.2
LLAMA_BUFFER = re.compile(r"(?P<function>\w+): +CPU\w* +(?P<kind>model|KV|compute|output) buffer size = +(?P<size>.+)")
SCHEDULER_KINDS = {"model weights": "model", "kv cache": "KV", "compute graph": "compute"}
PLACEMENT = re.compile(r"buffer size|offload|using device|GPULayers|device=|backend from|ggml_cuda_init|  Device \d")
MAGNITUDES = {"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}


class Load:
    def __init__(self, device: Device, visible: list[Device], faults: Faults, libraries: Path, legacy: bool) -> None:
        self.device = device
        self.faults = faults
        self._siblings = [other for other in visible if other.library == device.library]
        self._libraries = libraries
        self._legacy = legacy
        # Ollama maps the model's file under ROCm, and reads it into pinned memory under Vulkan.
        self._mmap = device.backend == "ROCm"
        self._layers = 0
        self._info: dict[str, str] = {}
        self._weights_reported = False
        self._on_card: dict[str, float] = {}
        self._on_cpu = 0.0
        self._allocation: Allocation | None = Allocation(device.gpu.pci)

    @property
    def share_on_card(self) -> float:
        """For /api/ps, which does not count the token embeddings."""
        on_card = sum(self._on_card.values())
        return on_card / (on_card + self._on_cpu) if self.faults.partial and on_card else 1.0

    @property
    def has_cache(self) -> bool:
        return "KV" in self._on_card

    def end(self) -> None:
        if self._allocation:
            self._allocation.free()
            self._allocation = None

    def retell(self, line: str) -> list[str]:
        lines = self._scheduler_line(line) if line.startswith("time=") else self._llama_line(line)
        if self.faults.unknown_log:
            return ["engine: placement step done" if PLACEMENT.search(text) else text for text in lines]
        return lines

    @property
    def _offloaded(self) -> int:
        return self._layers - 1 if self.faults.partial else self._layers

    def _scheduler_line(self, line: str) -> list[str]:
        """Lines from Go: the scheduler's, and those of Ollama's own engine."""
        message = slog.field(line, "msg")
        if match := re.search(r'(?:layers\.model|"model layers")=(\d+)', line):
            self._layers = int(match[1])
        if slog.field(line, "library") == "cpu":
            return [self._estimate(line)]
        if message == "load":
            span = f"{self._layers - self._offloaded}..{self._layers - 1}"
            placed = f"GPULayers:{self._offloaded}[ID:{self.device.id} Layers:{self._offloaded}({span})]"
            line = line.replace("GPULayers:[]", placed) if self._layers else line
            mapped = self._mmap and "Operation:commit" in line
            return [line.replace("UseMmap:false", "UseMmap:true") if mapped else line]
        if message in SCHEDULER_KINDS and slog.field(line, "device") == "CPU":
            kind = SCHEDULER_KINDS[message]
            on_card, on_cpu = self._place(kind, slog.parse_size(slog.field(line, "size")), embeddings=0.0)
            lines = [slog.with_fields(line, {"device": self.device.name, "size": slog.size(on_card)})]
            return [*lines, slog.with_fields(line, {"size": slog.size(on_cpu)})] if on_cpu else lines
        if re.fullmatch(r"offloading 0 repeating layers to GPU|offloading output layer to CPU", message):
            return [slog.with_fields(line, {"msg": self._offload_messages()["output" in message]})]
        if match := re.fullmatch(r"offloaded 0/(\d+) layers to GPU", message):
            self._layers = int(match[1])
            return [slog.with_fields(line, {"msg": self._offload_messages()[-1]})]
        return [line]

    def _estimate(self, line: str) -> str:
        """0.12.3's plan for the load."""
        full = slog.field(line, "memory.required.full")
        values = {
            "library": self.device.library,
            "layers.offload": self._offloaded,
            "layers.split": f"[{self._offloaded}]",
            "memory.available": f"[{slog.size(self.device.gpu.free)}]",
            "memory.required.partial": full,
            "required": slog.size(CONTEXT),
        }
        return slog.with_fields(line, values)

    def _llama_line(self, line: str) -> list[str]:
        """Lines from llama.cpp."""
        if match := re.fullmatch(r"print_info: (.+?) += (.+)", line):
            self._info[match[1]] = match[2]
        if line.startswith("load_backend: loaded CPU backend"):
            return [line, *self._back_end_lines()]
        if line.startswith("llama_model_loader: loaded meta data") and not self._info:
            gpu = self.device.gpu
            where = "" if self._legacy else f" ({gpu.pci})"
            using = f"using device {self.device.name} ({self.device.description}){where} - {gpu.free // MIB} MiB free"
            return [f"llama_model_load_from_file_impl: {using}", line]
        if line.startswith("load_tensors: loading model tensors") and self._mmap:
            return [line.replace("mmap = false", "mmap = true")]
        if match := LLAMA_BUFFER.fullmatch(line):
            return self._buffer_lines(match["function"], match["kind"], slog.parse_size(match["size"]))
        return [line]

    def _back_end_lines(self) -> list[str]:
        if self.device.backend == "Vulkan":
            return [f"load_backend: loaded Vulkan backend from {self._libraries}/vulkan/libggml-vulkan.so"]
        lines = [f"ggml_cuda_init: found {len(self._siblings)} ROCm devices:"]
        for device in self._siblings:
            gfx = device.gpu.gfx
            details = f"{gfx} (0x{gfx[3:]}), VMM: no, Wave Size: {64 if gfx.startswith('gfx9') else 32}"
            lines.append(f"  Device {device.index}: {device.description}, {details}, ID: {device.id}")
        folder = self._libraries if self._legacy else self._libraries / "rocm"
        return [*lines, f"load_backend: loaded ROCm backend from {folder}/libggml-hip.so"]

    def _buffer_lines(self, function: str, kind: str, size: int) -> list[str]:
        def buffer(name: str, count: float) -> str:
            label = " output" if kind == "output" else kind
            return f"{function}: {name:>{12 if kind == 'model' else 10}} {label} buffer size = {count / MIB:8.2f} MiB"

        pinned = f"{self.device.backend}_Host"
        if kind == "output":
            return [buffer(pinned, size)]
        if kind == "model":
            return self._weight_lines(size, buffer)
        on_card = buffer(self.device.name, self._place(kind, size, embeddings=0.0)[0])
        return [on_card, buffer(pinned, size / 4)] if kind == "compute" else [on_card]

    def _weight_lines(self, size: int, buffer: Callable[[str, float], str]) -> list[str]:
        if self._weights_reported:  # the CPU back end can split the weights over several buffers
            self._book("model", self._on_card["model"] + size)
            return []
        self._weights_reported = True
        self._layers = int(self._info["n_layer"]) + 1
        number, magnitude = self._info["model params"].split()
        embeddings = int(self._info["n_vocab"]) * int(self._info["n_embd"]) / (float(number) * MAGNITUDES[magnitude])
        on_card, on_cpu = self._place("model", size, embeddings)
        messages = [message for message in self._offload_messages() if not message.endswith("CPU")]
        return [
            *(f"load_tensors: {message}" for message in messages),
            buffer("CPU_Mapped" if self._mmap else f"{self.device.backend}_Host", on_cpu),
            buffer(self.device.name, on_card),
        ]

    def _offload_messages(self) -> list[str]:
        return [
            f"offloading {self._layers - 1} repeating layers to GPU",
            f"offloading output layer to {'CPU' if self.faults.partial else 'GPU'}",
            f"offloaded {self._offloaded}/{self._layers} layers to GPU",
        ]

    def _place(self, kind: str, size: int, embeddings: float) -> tuple[float, float]:
        """Split a buffer between the card and the CPU. The embeddings' share always stays on the CPU."""
        on_card = size * (1 - embeddings) * (PARTIAL_SHARE if self.faults.partial and kind == "model" else 1)
        if kind == "model":
            self._on_cpu = size - on_card
        self._book(kind, on_card)
        return on_card, size - on_card

    def _book(self, kind: str, size: float) -> None:
        self._on_card[kind] = size
        if self._allocation:
            self._allocation.resize(CONTEXT + int(sum(self._on_card.values())))
