"""Reads the real server's log, writes the stand-in's, and keeps track of which model is on which card."""

import os
import re
import select
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..cards.models import GIB
from . import discovery, faults, slog
from .load import Load

# Older releases' own search for cards, which is made to find none.
OWN_DISCOVERY = re.compile(r'source=amd_\w+\.go|msg="no compatible GPUs were discovered"')
DEFAULT_CONTEXTS = ((47 * GIB, 262144), (23 * GIB, 32768), (0, 4096))


class Narrator:
    def __init__(self, version: str, libraries: Path, log: int, address: str, shown: Mapping[str, str]) -> None:
        """`log` is the real server's output. `shown` has the settings that its copy of the environment misstates."""
        self.upstream_port = 0
        self.listening = threading.Event()
        self._version = version
        self._libraries = libraries
        self._log = log
        self._address = address
        self._shown = shown
        self._discovery = discovery.discover(version, libraries, faults.read())
        self._lock = threading.RLock()
        self._unfinished = b""
        self._loads: dict[str, Load] = {}
        self._loading = ""
        self._runner_port = ""
        os.set_blocking(log, False)

    def follow(self) -> None:
        """Runs until the real server's output ends."""
        while self.catch_up():
            select.select([self._log], [], [], 1)

    def catch_up(self) -> bool:
        """Retell everything logged so far, so that no answer overtakes its evidence. False at the end."""
        with self._lock, suppress(BlockingIOError):
            while chunk := os.read(self._log, 65536):
                *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
                for line in lines:
                    sys.stderr.writelines(f"{text}\n" for text in self._retell(line.decode(errors="replace")))
                sys.stderr.flush()
            return False
        return True

    def load_of(self, blob: str) -> Load | None:
        """The latest load of a model's file, unless that was on the CPU."""
        return self._loads.get(blob)

    def _retell(self, line: str) -> list[str]:
        message = slog.field(line, "msg")
        if message == "starting runner":
            self._begin_load(slog.field(line, "cmd"))
            return [line.replace("/ollama.real ", "/ollama ")]
        if re.search(r"[ .]requested=0\b", line) and (on_request := self._loads.pop(self._loading, None)):
            on_request.end()  # num_gpu is 0
        if load := self._loads.get(self._loading):
            # The runner's lines pass through a pipe of their own, and this one can overtake them.
            if message.startswith("llama runner started") and load.has_cache:
                self._loading = ""
            if self._runner_port:
                self._watch_runner(load)
            return load.retell(line)
        return self._retell_start(line, message)

    def _retell_start(self, line: str, message: str) -> list[str]:
        found = self._discovery.found
        if match := re.match(r"Listening on (127\.0\.0\.1:(\d+))", message):
            self.upstream_port = int(match[2])
            self.listening.set()
            return [line.replace(match[1], self._address)]
        if message == "server config":
            for name, value in self._shown.items():
                line = re.sub(rf"(?<= {name}:)\S*", value, line)
        elif OWN_DISCOVERY.search(line):
            return []
        elif message == "inference compute":
            return self._discovery.log if found else [*self._discovery.log, line]
        elif message == "vram-based default context":
            total = sum(device.gpu.total for device in found)
            context = next(context for floor, context in DEFAULT_CONTEXTS if total >= floor)
            line = slog.with_fields(line, {"total_vram": slog.size(total), "default_num_ctx": context})
        return [line]

    def _begin_load(self, command: str) -> None:
        match = re.search(r"--model .*(sha256-\w+).* --port (\d+)", command)
        if not match:  # a runner that only looks for devices
            return
        self._loading, self._runner_port = match.groups()
        if previous := self._loads.pop(self._loading, None):
            previous.end()
        now = faults.read()
        usable = [device for device in self._discovery.found if not discovery.lost(device.gpu, self._version, now)]
        if usable:
            device = max(usable, key=lambda device: (not device.gpu.model.integrated, device.gpu.free))
            legacy = discovery.reads_sysfs_itself(self._version)
            self._loads[self._loading] = Load(device, usable, now, self._libraries, legacy)

    def _watch_runner(self, load: Load) -> None:
        """Free the VRAM when the runner exits. It is announced before it exists, so this may take several tries."""
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if path.read_bytes().endswith(f"\0--port\0{self._runner_port}\0".encode()):
                    runner = os.pidfd_open(int(path.parent.name))
                    self._runner_port = ""
                    threading.Thread(target=self._end_with, args=(runner, load), daemon=True).start()
                    return

    def _end_with(self, runner: int, load: Load) -> None:
        select.select([runner], [], [])  # a model may stay loaded for good
        os.close(runner)
        with self._lock:
            load.end()
