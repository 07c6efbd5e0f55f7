"""Puts an Ollama release on disk beside the others. It never touches the link to the running one."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import layout
from .archive import unpack
from .download import fetch_small, fetch_verified
from .errors import HostError
from .records import make_folders, read_record, write_record

_CHECKSUM_LINE = re.compile(r"^([0-9a-fA-F]{64})\s+\*?(?:\./)?(\S+)\s*$", re.MULTILINE)


def parse_checksums(text: str) -> dict[str, str]:
    return {name: digest.lower() for digest, name in _CHECKSUM_LINE.findall(text)}


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {str(path.relative_to(folder)): path.lstat().st_size for path in files}


@dataclass(frozen=True)
class Release:
    """`archives` maps file names to pinned digests or None. The first is the base archive."""

    version: str
    url: str
    archives: dict[str, str | None]
    login: str | None = None
    releases: Path = layout.RELEASES
    downloads: Path = layout.DOWNLOADS

    @property
    def folder(self) -> Path:
        return self.releases / self.version

    def missing(self) -> list[str]:
        """The archives that were never unpacked, are not the pinned ones, or have lost files since."""
        unpacked = self._unpacked()
        return [name for name in self.archives if name not in unpacked or not self._is_whole(name, unpacked[name])]

    def install(self, names: list[str]) -> None:
        make_folders(self.downloads)
        staging = self.releases / ".staging"
        digests = self._digests(names)
        archives = {name: self.downloads / f"{digests[name][:16]}-{name}" for name in names}
        try:
            shutil.rmtree(staging, ignore_errors=True)
            for name in names:
                self._stage(name, digests[name], archives[name], staging / name)
            for name in names:
                self._move_in(name, digests[name], staging / name)
                archives[name].unlink()
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _unpacked(self) -> dict[str, Any]:
        return dict((read_record(self.folder / layout.RELEASE_RECORD_NAME) or {}).get("archives", {}))

    def _is_whole(self, name: str, unpacked: dict[str, Any]) -> bool:
        try:
            intact = all((self.folder / file).lstat().st_size == size for file, size in unpacked["files"].items())
        except OSError:
            return False
        return intact and self.archives[name] in (None, unpacked["sha256"])

    def _digests(self, names: list[str]) -> dict[str, str]:
        pinned = {name: digest for name in names if (digest := self.archives[name])}
        if len(pinned) == len(names):
            return pinned
        url = f"{self.url}/v{self.version}/sha256sum.txt"
        remedy = "Check ollama_download_url and ollama_version, or give the digests in ollama_checksums."
        try:
            digests = parse_checksums(fetch_small(url, self.login).decode(errors="replace")) | pinned
        except HostError as error:
            raise HostError(f"{error} {remedy}") from None
        if unlisted := [name for name in names if name not in digests]:
            raise HostError(f"{url} holds no checksum for {', '.join(unlisted)}. {remedy}")
        return digests

    def _stage(self, name: str, digest: str, archive: Path, staged: Path) -> None:
        try:
            fetch_verified(f"{self.url}/v{self.version}/{name}", self.login, digest, archive)
            unpack(archive, staged)
            if name == next(iter(self.archives)) and not (staged / "bin" / "ollama").is_file():
                raise HostError("It holds no bin/ollama.")
        except HostError as error:
            raise HostError(
                f"{name} of Ollama {self.version}: {error} The running service was not touched. "
                "Check the mirror (ollama_download_url), ollama_checksums and the free disk space."
            ) from None

    def _move_in(self, name: str, digest: str, staged: Path) -> None:
        unpacked = self._unpacked()
        files = _sizes(staged)
        for file in files:
            make_folders((self.folder / file).parent)
            (staged / file).replace(self.folder / file)
        for file in set(unpacked.pop(name, {}).get("files", ())) - set(files):
            (self.folder / file).unlink(missing_ok=True)
        # A file that two archives hold belongs to the later one.
        for other in unpacked.values():
            other["files"] = {file: size for file, size in other["files"].items() if file not in files}
        unpacked[name] = {"sha256": digest, "files": files}
        # Written last: a folder without its record is unfinished, and the next run unpacks it again.
        write_record(self.folder / layout.RELEASE_RECORD_NAME, {"version": self.version, "archives": unpacked})
