"""The service's proven states, each a release with the files that it started from, and the way back to one."""

from __future__ import annotations

import json
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import layout, release, stores
from .changes import Changes
from .errors import HostError
from .files import Wanted
from .installation import is_ours
from .records import FORMAT, read_record, write_atomically

State = dict[str, Any]

FILES = (
    layout.SERVICE_RECORD,
    layout.ENVIRONMENT,
    layout.SECRET_ENVIRONMENT,
    layout.UNIT.with_name("ollama-cards.service"),
    layout.UNIT.with_name("ollama-probe@.service"),
    layout.UNIT,
)
_PASSED = ("gpu", "cpu-as-planned")
_NO_PRUNING = "\n[Service]\nEnvironment=OLLAMA_NOPRUNE=1\n"


def describe(state: State) -> str:
    return f"Ollama {state['folder']} ({state['backend']})"


def _worth_keeping(states: list[State]) -> list[State]:
    """The last two, and the last on another release: a change of settings must not cost the way back to that."""
    other = next((state for state in states if state["folder"] != states[0]["folder"]), None)
    return [state for place, state in enumerate(states) if place < 2 or state is other]


@dataclass(frozen=True)
class Return:
    """`to` says where the host was taken, and is None if it stays."""

    to: str | None
    can_be_proven: bool = True


class History:
    """`proven` is newest first. `given_up` is what the host last went back from, until a new state is proven."""

    def __init__(self, changes: Changes, root: Path = Path("/")) -> None:
        self.changes, self.root = changes, root
        record = read_record(self._at(layout.STATES_RECORD)) or {}
        self.proven: list[State] = record.get("proven", [])
        self.given_up: dict[str, str] | None = record.get("given_up")
        self.adopted: dict[str, Any] | None = record.get("adopted")

    def current(self) -> State | None:
        """What is on disk, if it is a whole set."""
        record = read_record(self._at(layout.SERVICE_RECORD))
        try:
            files = {str(path): self._read(path) for path in FILES}
            folder = self._at(layout.CURRENT_RELEASE).readlink().name
        except OSError:
            return None
        if not record or record.get("folder", record["version"]) != folder or self._has_foreign_unit():
            return None
        return {"version": record["version"], "backend": record["backend"], "folder": folder, "files": files}

    def is_kept(self) -> bool:
        return self.proven[:1] == [self.current()]

    def keep(self, stale_invocation: str | None, accept_unverified: bool) -> None:
        """Takes what is on disk for the last good state, if proof.json vouches for it.

        `stale_invocation` is the running service's, if that started from other files.
        """
        state = self.current()
        if state is None or self.is_kept() or not self._is_vouched_for(stale_invocation, accept_unverified):
            return
        self.proven = _worth_keeping([state, *(older for older in self.proven if older != state)])
        self.given_up = None
        if self.changes.will(f"keep {describe(state)} as the last good state"):
            self._save()

    def prune(self) -> None:
        """The release that was given up stays too, so that another try needs no download."""
        link = self._at(layout.CURRENT_RELEASE)
        needed = {state["folder"] for state in (*self.proven, *filter(None, [self.given_up]))} | {link.resolve().name}
        for folder in release.unneeded(self._at(layout.RELEASES), needed):
            if self.changes.will(f"remove {folder}"):
                release.discard(folder)

    def adopt(self, found: dict[str, Any]) -> None:
        """Keeps install.sh's unit, which is about to be replaced."""
        if self._has_foreign_unit() and self.changes.will("adopt the service that install.sh set up"):
            self.adopted = {**self._read(layout.UNIT), "version": found["version"], "models_dir": found["models_dir"]}
            self._save()

    def undo_unproven(self) -> Return:
        """Goes to the last good state, or with none to the service that was adopted."""
        if self.proven and not self.is_kept() and not self._has_foreign_unit():
            return self._go_to(0)
        if not self.proven and self.adopted and not self._has_foreign_unit():
            self._give_up_current()
            self._hand_back()
            return Return("the service that install.sh set up", can_be_proven=False)
        return Return(None)

    def step_back(self, version: str | None) -> Return:
        """On request. A host that has gone back stays, so that a fleet's rollback can be run again."""
        if self._has_foreign_unit():
            raise HostError(f"{layout.UNIT} is not this collection's, so there is nothing to roll back.")
        kept = ", ".join(dict.fromkeys(map(describe, self.proven))) or "no proven state"
        if version:
            place = next((place for place, state in enumerate(self.proven) if state["version"] == version), None)
            if place is None:
                raise HostError(f"This host cannot go back to {version}: it keeps {kept}. Use ollama_version for that.")
            return Return(None) if place == 0 and self.is_kept() else self._go_to(place)
        if (undone := self.undo_unproven()).to or self.given_up:
            return undone
        if len(self.proven) < 2:
            raise HostError(f"There is nothing earlier to go back to: this host keeps {kept}. Use ollama_version.")
        return self._go_to(1)

    def forget(self) -> None:
        """An adopted host gets its unit back."""
        if self.adopted and not self._has_foreign_unit():
            self._hand_back()
        self.changes.files(*(Wanted(self._at(path), "absent") for path in (layout.STATES_RECORD, layout.STORES_RECORD)))

    def _at(self, path: Path | str) -> Path:
        return self.root / Path(path).relative_to("/")

    def _read(self, path: Path) -> dict[str, Any]:
        file = self._at(path)
        return {"text": file.read_bytes().decode(errors="replace"), "mode": stat.S_IMODE(file.stat().st_mode)}

    def _has_foreign_unit(self) -> bool:
        return self._at(layout.UNIT).exists() and not is_ours(self._read(layout.UNIT)["text"])

    def _save(self) -> None:
        record = {"format": FORMAT, "proven": self.proven, "given_up": self.given_up, "adopted": self.adopted}
        # The files hold the server's secrets.
        write_atomically(self._at(layout.STATES_RECORD), (json.dumps(record, indent=1) + "\n").encode(), 0o600)

    def _is_vouched_for(self, stale_invocation: str | None, accept_unverified: bool) -> bool:
        proof = read_record(self._at(layout.PROOF_RECORD)) or {}
        record = read_record(self._at(layout.SERVICE_RECORD)) or {}
        if proof.get("verdict") not in _PASSED + ("unverified",) * accept_unverified:
            return False
        proven = (proof["version"], proof["backend"], proof["cards"])
        if proven != (record["version"], record["backend"], [card["pci"] for card in record["cards"]]):
            return False
        # By time, since the start that was proven may have ended with a reboot.
        written = max(self._at(path).lstat().st_mtime_ns for path in (*FILES, layout.CURRENT_RELEASE))
        return proof["invocation"] != stale_invocation and self._at(layout.PROOF_RECORD).stat().st_mtime_ns > written

    def _give_up_current(self) -> None:
        left = self.current() or {"version": None, "backend": None, "folder": None}
        self.given_up = {key: left[key] for key in ("version", "backend", "folder")}
        if not self.changes.check_mode:
            self._save()

    def _go_to(self, place: int) -> Return:
        state = self.proven[place]
        folder = self._at(layout.RELEASES) / state["folder"]
        if not release.is_whole(folder):
            raise HostError(
                f"{folder} has lost files, so the host cannot go back to it. "
                f"Run site.yml with ollama_version: {state['version']}, which fetches it again."
            )
        self.changes.will(f"go back to {describe(state)}")
        # Saved first: a run that dies from here on leaves an unproven state, which the next one undoes.
        self.proven = self.proven[place:]
        self._give_up_current()
        files = (
            Wanted(self._at(path), "file", file["text"], file["mode"], show_diff=file["mode"] != 0o600)
            for path, file in state["files"].items()
        )
        self.changes.files(*files, Wanted(self._at(layout.CURRENT_RELEASE), "link", str(folder)))
        self.prune()
        return Return(f"{describe(state)} and its settings")

    def _hand_back(self) -> None:
        assert self.adopted is not None
        text, version = self.adopted["text"], self.adopted["version"] or "0"
        if stores.is_newer_than(version, self.adopted["models_dir"], self._at(layout.STORES_RECORD)):
            text = text.removesuffix(_NO_PRUNING) + _NO_PRUNING
        self.changes.files(
            Wanted(self._at(layout.SERVICE_RECORD), "absent"),
            Wanted(self._at(layout.UNIT), "file", text, self.adopted["mode"], show_diff=False),
        )
