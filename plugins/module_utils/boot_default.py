"""Keeps GRUB's default on a kernel that works while a newer one is untried or has no driver."""

from __future__ import annotations

import shlex
from typing import Any

from . import grub
from .changes import UPDATE_GRUB, Changes, managed_file
from .errors import HostError
from .sysfs import Tree

PANIC_REBOOT_SECONDS = 10


def read() -> dict[str, Any]:
    with Tree() as tree:
        return grub.read_boot(tree)


def pin_text(avoid: str, fallback: str, entry: str, reason: str) -> str:
    """update-grub runs this as shell, so the pin lapses by itself when a later kernel is installed."""
    panic = f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX panic={PANIC_REBOOT_SECONDS}"\n    ' if reason == "trial" else ""
    return (
        f"# avoid={avoid} fallback={fallback} reason={reason}\n"
        f'if [ "$(ls /boot/vmlinuz-* | sort -V | tail -n 1)" = {shlex.quote(f"/boot/vmlinuz-{avoid}")} ] &&\n'
        f"    [ -e {shlex.quote(f'/boot/vmlinuz-{fallback}')} ]; then\n"
        f"    {panic}GRUB_DEFAULT={shlex.quote(entry)}\n"
        "fi\n"
    )


def pin(changes: Changes, avoid: str, fallback: str, reason: str) -> None:
    """`reason` is build, trial or failed_trial. It takes effect with the chores."""
    entry = read()["entries"].get(fallback)
    if entry is None:
        raise HostError(f"{grub.CONFIG} has no entry for {fallback}. Run update-grub on the host.")
    changes.files(managed_file(grub.PIN, pin_text(avoid, fallback, entry, reason)), chores=(UPDATE_GRUB,))


def unpin(changes: Changes) -> None:
    changes.files(managed_file(grub.PIN, None), chores=(UPDATE_GRUB,))
