"""Runs apt-get: unattended, with bounded waits, and the same in every locale."""

from __future__ import annotations

import re
import subprocess
import time

from .commands import last_lines, run
from .errors import HostError

WORK_SECONDS = 3600
_LOCKED = re.compile(r"Could not get lock|Unable to (acquire|lock)|lock was locked|database is locked")
_UNATTENDED = ("env", "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1")
_KEEP_CONFIGURATION = ("--force-confdef", "--force-confold")


class Apt:
    def __init__(self, lock_seconds: float) -> None:
        self.lock_seconds = lock_seconds

    def _run(self, *command: str) -> subprocess.CompletedProcess[str]:
        # apt's own DPkg::Lock::Timeout does not cover the lock on the package lists.
        deadline = time.monotonic() + self.lock_seconds
        while True:
            result = run(*_UNATTENDED, *command, timeout=WORK_SECONDS, check=False)
            if not (result.returncode and _LOCKED.search(result.stderr)):
                return result
            if time.monotonic() > deadline:
                raise HostError(
                    f"Another program has held the package lock for {self.lock_seconds:g} s. Let it finish and run "
                    f"again, or raise gfx_package_lock_seconds.\n{last_lines(result.stderr, 3)}"
                )
            time.sleep(2)

    def get(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        options = [f"--option=Dpkg::Options::={option}" for option in _KEEP_CONFIGURATION]
        command = ("apt-get", "--yes", "--quiet", "--no-install-recommends", *options, *arguments)
        result = self._run(*command)
        if result.returncode and "dpkg was interrupted" in result.stderr:
            self.finish_pending()
            result = self._run(*command)
        return result

    def finish_pending(self) -> subprocess.CompletedProcess[str]:
        return self._run("dpkg", *_KEEP_CONFIGURATION, "--configure", "--pending")

    def install(self, packages: list[str]) -> None:
        # Somebody else's broken source should not stop an install that does not need it.
        update = self.get("update")
        result = self.get("install", "--no-remove", *packages)
        if result.returncode:
            said = last_lines(update.stderr + (result.stderr or result.stdout))
            raise HostError(f"apt could not install {', '.join(packages)}. Check the host's apt sources.\n{said}")


def installed_version(package: str) -> str | None:
    answer = run("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}\n", package, check=False).stdout
    return next((line.split()[1] for line in answer.splitlines() if line.startswith("installed ")), None)
