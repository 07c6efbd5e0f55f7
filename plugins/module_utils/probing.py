"""Gathers evidence from a running Ollama server: the service, or a throwaway one on a single card."""

from __future__ import annotations

import contextlib
import math
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from . import ollama_log, probe_model, systemd
from .commands import run
from .errors import HostError
from .gpus import memory_in_use
from .model_names import key_of
from .ollama_api import Api, weight_blobs
from .sysfs import Tree
from .verdicts import Observation

JOURNAL_LAG_SECONDS, RUNNER_LAG_SECONDS = 5, 1
UNLOAD_SECONDS = 30
TRIAL_KEEP_ALIVE_SECONDS = 120


def _wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def is_probe(model: dict[str, Any]) -> bool:
    return str(model.get("name")).partition(":")[0] == probe_model.NAME


def _embedding_bytes(tensors: list[dict[str, Any]]) -> int | None:
    """An upper bound: a quantised table is smaller than F16."""
    tables = [tensor for tensor in tensors if "token_embd" in tensor["name"] or "position_embd" in tensor["name"]]
    return sum(math.prod(table["shape"]) * (4 if table.get("type") == "F32" else 2) for table in tables) or None


@dataclass(frozen=True)
class Server:
    api: Api
    invocation: str
    devices: list[dict[str, Any]]

    def log(self) -> ollama_log.Start:
        return ollama_log.parse(systemd.journal(self.invocation, ollama_log.RELEVANT))

    def _memory(self) -> dict[str, int] | None:
        with Tree() as tree:
            counts = {gpu["pci"]: memory_in_use(tree, gpu["pci"], bool(gpu["integrated"])) for gpu in self.devices}
        known = {address: count for address, count in counts.items() if count is not None}
        return known if len(known) == len(counts) else None

    def _finished_load(self, sha256: str, earlier_loads: int = 0) -> ollama_log.Load | None:
        load: ollama_log.Load | None = None

        def read() -> ollama_log.Load | None:
            nonlocal load
            return (load := self.log().last_load(sha256, earlier_loads))

        _wait_until(lambda: (now := read()) and now.finished, JOURNAL_LAG_SECONDS)
        # The server's last line can overtake the runner's, which pass through a pipe. Some models have no cache.
        if not (load and load.cache):
            _wait_until(lambda: (now := read()) and now.cache, RUNNER_LAG_SECONDS)
        return load

    def _listing(self) -> dict[str, Any] | None:
        return next(filter(is_probe, self.api.loaded()), None)

    def remove_probe(self) -> None:
        if self._listing():
            self.api.unload(probe_model.NAME)
            _wait_until(lambda: not self._listing(), UNLOAD_SECONDS)
        if any(map(is_probe, self.api.stored())):
            self.api.delete(probe_model.NAME)

    def probe(self, subject: str) -> tuple[Observation, str]:
        """Loads the probe, asks its question and takes it away again. Returns what was seen, and the answer."""
        self.remove_probe()
        try:
            sha256 = self.api.import_gguf(probe_model.NAME, probe_model.build(uuid.uuid4().hex))
            before = self._memory()
            request = {"model": probe_model.NAME, "prompt": probe_model.PROMPT, "options": probe_model.OPTIONS}
            answer = self.api.call("POST", "/api/generate", {**request, "raw": True, "stream": False, "keep_alive": 60})
            during, listing = self._memory(), self._listing()
            load = self._finished_load(sha256)
        finally:
            with contextlib.suppress(HostError):
                self.remove_probe()
        seen = Observation(subject, load, listing, self._rise(before, during), probe_model.EMBEDDING_BYTES)
        return seen, str(answer.get("response", ""))

    def _rise(self, before: dict[str, int] | None, during: dict[str, int] | None) -> int | None:
        """Called after the unload. Another model that leaves the card meanwhile hides the rise, but not the fall."""
        if before is None or during is None:
            return None
        after = self._memory() or before
        return sum(max(0, during[card] - min(before[card], after[card])) for card in during)

    def try_model(self, name: str, use: Callable[[], None]) -> Observation:
        """Loads a user's model on an idle server, calls `use`, and unloads it."""
        shown, earlier_loads, before = self.api.show(name), len(self.log().loads), self._memory()

        def listing() -> dict[str, Any] | None:
            return next((model for model in self.api.loaded() if key_of(model["name"]) == key_of(name)), None)

        try:
            self.api.load(name, keep_alive=TRIAL_KEEP_ALIVE_SECONDS)
            during, listed = self._memory(), listing()
            load = self._finished_load(next(iter(weight_blobs(shown)), ""), earlier_loads)
            use()
        finally:
            with contextlib.suppress(HostError):
                self.api.unload(name)
                _wait_until(lambda: not listing(), UNLOAD_SECONDS)
        return Observation(name, load, listed, self._rise(before, during), _embedding_bytes(shown.get("tensors") or []))

    def observe(self, listing: dict[str, Any], start: ollama_log.Start) -> Observation:
        """Looks at a model that a user has loaded, without sending it anything."""
        shown = self.api.show(listing["name"])
        load = next(filter(None, map(start.last_load, weight_blobs(shown))), None)
        memory = self._memory()
        in_use = None if memory is None else sum(memory.values())
        return Observation(listing["name"], load, listing, in_use, _embedding_bytes(shown.get("tensors") or []))


@contextlib.contextmanager
def single_card_server(number: int, devices: list[dict[str, Any]], timeout: float) -> Iterator[Server]:
    """The service's release, settings and sandbox, with one card, a free port and an empty model store.

    Ollama puts a small model on the card of its own choice, so this is the only way to try each one.
    """
    unit = f"ollama-probe@{number}.service"
    try:
        run("systemctl", "restart", unit)
        invocation = systemd.show(unit, "InvocationID")["InvocationID"]

        def port() -> int | None:
            return ollama_log.parse(systemd.journal(invocation, "Listening on")).port

        _wait_until(lambda: port() or systemd.show(unit, "SubState")["SubState"] != "running", timeout)
        if (listening := port()) is None:
            raise HostError(f"{unit} did not start. Its log ends:\n{systemd.recent_log(unit)}")
        yield Server(Api("127.0.0.1", listening, timeout), invocation, devices)
    finally:
        run("systemctl", "stop", unit, check=False)
        run("systemctl", "reset-failed", unit, check=False)
