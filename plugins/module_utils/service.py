"""Keeps ollama.service running from what is on disk, and restarts it for no other reason."""

from __future__ import annotations

import time
from pathlib import Path

from . import layout, systemd
from .commands import run
from .errors import HostError
from .files import Diff, Wanted, converge
from .launcher import INPUTS_VARIABLE, inputs_stamp
from .ollama_api import Api
from .records import read_record

CARDS_SERVICE = "ollama-cards.service"
START_SECONDS = 180
STOP_SECONDS = 100


def _started_from_current_files(pid: str) -> bool:
    try:
        environment = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except OSError:
        return False
    return f"{INPUTS_VARIABLE}={inputs_stamp()}".encode() in environment


def _reason_to_start(unit: dict[str, str], link_changes: bool) -> str | None:
    if unit["ActiveState"] != "active":
        return "it was not running"
    if link_changes or not _started_from_current_files(unit["MainPID"]):
        return "its release or settings have changed since it started"
    proof = read_record(layout.PROOF_RECORD) or {}
    # Ollama looks for cards once, at start, so a repaired host needs a new start to be found good.
    if proof.get("invocation") == unit["InvocationID"] and proof.get("needs_restart"):
        return "this start did not show its cards"
    return None


def _restart(wait_seconds: int) -> None:
    run("systemctl", "reset-failed", layout.SERVICE, check=False)
    run("systemctl", "restart", layout.SERVICE, timeout=wait_seconds + STOP_SECONDS + 30, check=False)


def _wait_for_api(api: Api) -> None:
    invocation = systemd.show(layout.SERVICE, "InvocationID")["InvocationID"]
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        try:
            api.version()
            return
        except HostError:
            unit = systemd.show(layout.SERVICE, "SubState", "InvocationID")
            if unit != {"SubState": "running", "InvocationID": invocation}:
                break
            time.sleep(0.2)
    raise HostError(f"Ollama did not start. Its log ends:\n{systemd.recent_log(layout.SERVICE, CARDS_SERVICE)}")


def serve(version: str, api: Api, wait_seconds: int, check_mode: bool) -> tuple[list[str], list[Diff]]:
    """Switches to a release and has it running. Returns what was done, and the links' diffs."""
    release = layout.RELEASES / version
    if not check_mode and read_record(release / layout.RELEASE_RECORD_NAME) is None:
        raise HostError(f"Ollama {version} is not unpacked in {release}. Run ollama_release first.")
    switch = converge([Wanted(layout.CURRENT_RELEASE, "link", str(release))], check_mode)
    diffs = list(switch)
    # Somebody else's ollama command is left alone.
    if not layout.COMMAND.exists():
        diffs += converge([Wanted(layout.COMMAND, "link", f"{layout.CURRENT_RELEASE}/bin/ollama")], check_mode)
    actions = [f"linked {diff['after_header']}" for diff in diffs]
    unit = systemd.show(layout.SERVICE, "ActiveState", "MainPID", "InvocationID", "UnitFileState")
    reason = _reason_to_start(unit, bool(switch))
    if not check_mode and (reason or systemd.needs_reload(layout.SERVICE, CARDS_SERVICE)):
        run("systemctl", "daemon-reload")
    if unit["UnitFileState"] != "enabled":
        actions.append("enabled the service")
        if not check_mode:
            run("systemctl", "enable", layout.SERVICE)
    if reason:
        actions.append(f"started the service: {reason}")
        if not check_mode:
            _restart(wait_seconds)
    # Also without a restart: just after a boot, it may be running and not yet listening.
    if not check_mode:
        _wait_for_api(api)
    return actions, diffs
