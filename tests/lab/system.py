"""Commands, waits and locks on the machine that runs the lab."""

import fcntl
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


class LabError(Exception):
    """A failure that the message alone explains."""


def require_root() -> None:
    if os.geteuid() != 0:
        raise LabError("The lab needs root: it installs packages and makes containers, mounts and a bridge.")


def run(*argv: str | Path, timeout: float = 60, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Return a command's output, or raise with the end of what it said."""
    words = [str(word) for word in argv]
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            env={**os.environ, **(env or {})},
            cwd=cwd,
        )
    except (FileNotFoundError, subprocess.TimeoutExpired) as error:
        raise LabError(f"{shlex.join(words)}: {error}") from error
    if done.returncode:
        raise LabError(f"{shlex.join(words)} exited with {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def end_of(log: Path) -> str:
    """For an error's message: the log itself goes when the lab is taken down."""
    return log.read_text(errors="replace")[-3000:] if log.exists() else ""


def wait_for(
    what: str, ready: Callable[[], object], timeout: float, interval: float = 0.03, log: Path | None = None
) -> None:
    deadline = time.monotonic() + timeout
    while not ready():
        if time.monotonic() > deadline:
            raise LabError(f"Waited {timeout:g} s in vain for {what}." + (f"\n{end_of(log)}" if log else ""))
        time.sleep(interval)


@contextmanager
def locked(path: Path, timeout: float) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:

        def take() -> bool:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        wait_for(f"the lock {path}", take, timeout)
        yield


@contextmanager
def public_umask() -> Iterator[None]:
    """Ordinary users in a host read what the lab writes, whatever the caller's umask."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
