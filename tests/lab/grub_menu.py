"""Reads from a grub.cfg that grub-mkconfig wrote which kernel GRUB would boot."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .system import LabError


@dataclass
class Entry:
    """A menu entry, or a submenu."""

    names: list[str]
    linux: list[str] = field(default_factory=list)
    children: list["Entry"] = field(default_factory=list)

    @property
    def release(self) -> str:
        return self.linux[0].partition("vmlinuz-")[2]

    @property
    def cmdline(self) -> str:
        return f"BOOT_IMAGE={' '.join(self.linux)}"

    def bootable(self) -> Iterator["Entry"]:
        if self.linux:
            yield self
        for child in self.children:
            yield from child.bootable()


def choose(config: str, environment: Mapping[str, str], release: str | None = None) -> Entry:
    """The first entry for `release`. Without one, the one-shot entry or else the default."""
    menu = _parse(config)
    entries = [entry for entry in menu.bootable() if release in (None, entry.release)]
    if not entries:
        raise LabError(f"grub.cfg has no entry for {release or 'any kernel'}.")
    if release:
        return entries[0]
    # The header sets the default twice: first for a one-shot entry, then for an ordinary boot.
    default = ["0", *re.findall(r'^\s*set default="(.*)"$', config, re.MULTILINE)][-1]
    path = environment.get("next_entry") or default.replace("${saved_entry}", environment.get("saved_entry", ""))
    for step in path.split(">"):
        found = [child for index, child in enumerate(menu.children) if step in (str(index), *child.names)]
        if not found:
            return entries[0]
        menu = found[0]
    return next(menu.bootable(), entries[0])


def _parse(config: str) -> Entry:
    stack = [Entry([])]
    for line in map(str.strip, config.splitlines()):
        if re.match(r"(menuentry|submenu)\s.*\{$", line):
            words = shlex.split(line)
            ids = [words[index + 1] for index, word in enumerate(words) if word in ("$menuentry_id_option", "--id")]
            entry = Entry([words[1], *ids])
            stack[-1].children.append(entry)
            stack.append(entry)
        elif re.match(r"linux\s", line):
            stack[-1].linux = line.split()[1:]
        elif line == "}" and len(stack) > 1:
            stack.pop()
    return stack[0]
