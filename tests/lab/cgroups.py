"""Starts and ends the lab's daemons.

Each runs in a cgroup under one parent. The kernel thus keeps the list of the lab's processes,
which stays right after a crash and needs no pid files.
"""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .paths import NAME
from .system import LabError, end_of, wait_for

MOUNT = Path("/sys/fs/cgroup")
ROOT = (MOUNT if (MOUNT / "cgroup.controllers").exists() else MOUNT / "unified") / NAME
# With hybrid cgroups, systemd-nspawn repeats its groups in this hierarchy.
LEGACY_ROOT = MOUNT / "systemd" / NAME


def spawn(name: str, argv: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
    """Start a daemon that keeps nothing of the caller's: no stdio, session or parent."""
    if not (ROOT.parent / "cgroup.controllers").exists():
        raise LabError(f"The lab needs a cgroup2 file system at {MOUNT} or {ROOT.parent}.")
    (ROOT / name).mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        subprocess.run(
            ["sh", "-ec", 'echo $$ > "$0"; exec setsid --fork "$@"', ROOT / name / "cgroup.procs", *argv],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env={"PATH": os.environ["PATH"], **(env or {})},
            check=True,
            timeout=30,
        )


def pids(name: str = "") -> list[int]:
    """The processes of one daemon, or of the whole lab."""
    found: list[int] = []
    for folder, _, _ in os.walk(ROOT / name):
        with suppress(OSError):  # groups come and go while a host runs
            found += map(int, Path(folder, "cgroup.procs").read_text().split())
    return found


def require_running(name: str, log: Path) -> None:
    with suppress(FileNotFoundError):
        if "populated 1" in (ROOT / name / "cgroup.events").read_text():
            return
    raise LabError(f"{name} is not running:\n{end_of(log)}")


def end(name: str) -> None:
    """Kill one daemon without warning."""

    def gone() -> bool:
        for pid in pids(name):
            _kill(pid)
        return "populated 0" in (ROOT / name / "cgroup.events").read_text()

    wait_for(f"{name} to end", gone, 60)


def end_all() -> None:
    def gone() -> bool:
        for pid in pids():
            _kill(pid)
        for root in (ROOT, LEGACY_ROOT):
            for folder, _, _ in os.walk(root, topdown=False):
                with suppress(OSError):  # busy until its last process has exited
                    Path(folder).rmdir()
        return not ROOT.exists() and not LEGACY_ROOT.exists()

    wait_for("the lab's processes to end", gone, 60)


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError, FileNotFoundError):
        # The descriptor pins one process, so the check and the signal cannot reach different ones.
        descriptor = os.pidfd_open(pid)
        try:
            if f"\n0::/{NAME}/" in "\n" + Path(f"/proc/{pid}/cgroup").read_text():
                signal.pidfd_send_signal(descriptor, signal.SIGKILL)
        finally:
            os.close(descriptor)
