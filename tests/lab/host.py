"""One running host, as a test sees it."""

import json
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from . import cgroups, hardware, network, snapshot
from .guest.faults import Faults
from .guest.places import FAULTS, SHARE
from .paths import STATE
from .system import LabError, write

ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}


class CommandError(subprocess.CalledProcessError):
    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.stdout}{self.stderr}"


@dataclass(frozen=True)
class Host:
    number: int

    @property
    def name(self) -> str:
        return f"gpu{self.number:02}"

    @property
    def address(self) -> str:
        return network.host_address(self.number)

    @property
    def folder(self) -> Path:
        return STATE / "hosts" / self.name

    @property
    def lower(self) -> Path:
        return self.folder / "lower"

    @property
    def upper(self) -> Path:
        return self.folder / "upper"

    @property
    def share(self) -> Path:
        """Mounted in the host. Its `sys` is the host's /sys, and is writable from here."""
        return self.folder / "share"

    @property
    def console_log(self) -> Path:
        return self.folder / "console.log"

    def run(
        self, command: str, check: bool = True, *, stdin: str = "", timeout: float = 300
    ) -> subprocess.CompletedProcess[str]:
        """Run a bash command as root in the host. One that outlasts `timeout` exits with 124."""
        enter = ["nsenter", f"--target={self._init_pid()}", "--all"]
        done = subprocess.run(
            [*enter, "timeout", "--kill-after=5", str(timeout), "bash", "-c", command],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            env=ENVIRONMENT,
            umask=0o022,
            timeout=timeout + 10,
        )
        if check and done.returncode:
            raise CommandError(done.returncode, command, done.stdout, done.stderr)
        return done

    def set_cards(self, spec: str) -> None:
        """Swap the simulated cards. Running services see the change too."""
        hardware.install(self.share, spec)
        self.run(f"sh -e {SHARE}/devices.sh")

    def set_faults(
        self,
        *,
        garbage: Sequence[str] = (),
        hidden: Sequence[str] = (),
        lose_gpu: Sequence[str] = (),
        partial: bool = False,
        unknown_log: bool = False,
    ) -> None:
        """Replace the stand-in's faults. With no arguments, clear them."""
        if any(isinstance(value, str) for value in (garbage, hidden, lose_gpu)):
            raise TypeError("garbage, hidden and lose_gpu take lists")
        faults = Faults(list(garbage), list(hidden), list(lose_gpu), partial, unknown_log)
        pending = self.share / "faults.new"
        write(pending, json.dumps(asdict(faults)))
        pending.replace(self.share / FAULTS.name)

    def snapshot(self) -> dict[str, str]:
        """A digest by path. Two snapshots are equal if nothing but logs and scratch files changed between them."""
        return snapshot.take(self.upper, self.lower)

    def _init_pid(self) -> int:
        for pid in cgroups.pids(f"{self.name}/payload/init.scope"):
            with suppress(OSError):
                if f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text():
                    return pid
        raise LabError(f"{self.name} is not running.")
