"""Writes signed apt repositories, and the deb822 source that names one."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .cache import cached
from .system import run, write


@contextmanager
def _gpg() -> Iterator[tuple[str, ...]]:
    """A gpg command with a home of its own, whose agent ends with the block."""
    with tempfile.TemporaryDirectory() as home:
        try:
            yield ("gpg", "--homedir", home, "--batch", "--pinentry-mode", "loopback", "--passphrase", "")
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


@dataclass(frozen=True)
class SigningKey:
    public: Path
    binary: Path
    """The public key without its armour."""
    secret: Path
    fingerprint: str


def signing_key(name: str) -> SigningKey:
    """A key pair that is made on first use and never leaves this machine."""

    def fill(folder: Path) -> None:
        with _gpg() as gpg:
            run(*gpg, "--quick-generate-key", f"Lab {name} archive <{name}@lab.invalid>", "rsa3072", "sign", "never")
            write(folder / "public.asc", run(*gpg, "--armor", "--export"))
            write(folder / "secret.asc", run(*gpg, "--armor", "--export-secret-keys"), 0o600)
            run(*gpg, "--output", folder / "public.gpg", "--export")
            records = [line.split(":") for line in run(*gpg, "--with-colons", "--list-keys").splitlines()]
            write(folder / "fingerprint", next(record[9] for record in records if record[0] == "fpr"))

    files = ("public.asc", "public.gpg", "secret.asc", "fingerprint")
    folder = cached(f"key-{name}", (name, files), fill)
    public, binary, secret, fingerprint = (folder / file for file in files)
    return SigningKey(public, binary, secret, fingerprint.read_text())


def write_repository(
    root: Path, codename: str, components: Mapping[str, Sequence[Path]], key: SigningKey, origin: str
) -> None:
    """Copy each component's packages into `root`/pool, and index and sign them."""
    dist = root / "dists" / codename
    for component, debs in components.items():
        pool = Path("pool", codename, component)
        (root / pool).mkdir(parents=True, exist_ok=True)
        for deb in debs:
            # apt saves an epoch's colon as %3a, which a web server would decode.
            shutil.copyfile(deb, root / pool / deb.name.replace("%3a", "."))
        index = run("apt-ftparchive", "packages", pool, cwd=root, timeout=300)
        write(dist / component / "binary-amd64/Packages", index)
    fields = {
        "Origin": origin,
        "Label": origin,
        "Suite": codename,
        "Codename": codename,
        "Architectures": "amd64",
        "Components": " ".join(components),
    }
    options = [f"-oAPT::FTPArchive::Release::{name}={value}" for name, value in fields.items()]
    write(dist / "Release", run("apt-ftparchive", *options, "release", dist))
    with _gpg() as gpg:
        run(*gpg, "--import", key.secret)
        run(*gpg, "--yes", "--digest-algo", "SHA512", "--output", dist / "InRelease", "--clearsign", dist / "Release")


def source(url: str, codename: str, component: str, keyring: str) -> str:
    return f"Types: deb\nURIs: {url}\nSuites: {codename}\nComponents: {component}\nSigned-By: {keyring}\n"
