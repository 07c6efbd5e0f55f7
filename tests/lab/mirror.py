"""The only web server that hosts can reach."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import cgroups, network
from .paths import PACKAGE
from .system import wait_for, write


class Request(NamedTuple):
    client: str
    method: str
    path: str
    status: int


@dataclass(frozen=True)
class Mirror:
    folder: Path
    address: str = network.BRIDGE_ADDRESS
    port: int = 8480

    @property
    def root(self) -> Path:
        """What is served. These are copies, so a test may change anything."""
        return self.folder / "root"

    @property
    def url(self) -> str:
        return f"http://{self.address}:{self.port}"

    def requests(self) -> list[Request]:
        """Every request so far, oldest first."""
        return [Request(*json.loads(line)) for line in self._request_log.read_text().splitlines()]

    def publish(self, source: Path, path: str) -> None:
        shutil.copytree(source, self.root / path)

    def start(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        write(self._request_log, "")
        log = self.folder / "server.log"
        arguments = [self.address, str(self.port), str(self.root), str(self._request_log)]
        cgroups.spawn("mirror", [sys.executable, "-I", PACKAGE / "httpd.py", *arguments], log)

        def listening() -> bool:
            cgroups.require_running("mirror", log)
            return network.accepts(self.address, self.port)

        wait_for("the mirror", listening, 30)

    @property
    def _request_log(self) -> Path:
        return self.folder / "requests.jsonl"
