"""The archives that carry a VM host's own files into it."""

import base64
import tempfile
from pathlib import Path

from .. import identity, network
from ..cards import write_tree
from ..host import Host
from ..identity import PROGRAMS
from ..paths import guest_file
from ..system import public_umask, run, write

GUEST_STATE = "/var/lib/gfxlab"
SCRIPTS = {
    f"{PROGRAMS}/boot": "vm/boot.sh",
    f"{PROGRAMS}/cards": "vm/cards.sh",
    "usr/local/sbin/modprobe": "vm/modprobe.sh",
    "usr/local/bin/udevadm": "vm/udevadm.sh",
}
# Mounts that udev makes stay in its own namespace, so it hands the job to systemd.
RULE = f'SUBSYSTEM=="module", KERNEL=="amdgpu", RUN+="/usr/bin/systemd-run --no-block --collect /{PROGRAMS}/cards"\n'


def write_disk(disk: Path, host: Host, gpus: str, apt_url: str, codename: str) -> None:
    """A tar archive that the host unpacks over its root at its first boot."""
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        state = tree / GUEST_STATE.lstrip("/")
        identity.write_files(tree, host, apt_url, codename)
        for path, source in SCRIPTS.items():
            write(tree / path, guest_file(source), 0o755)
        write(tree / "usr/lib/udev/rules.d/99-gfxlab.rules", RULE)
        write(state / "address", f"{host.address}/{network.PREFIX_LENGTH}\n")
        _write_cards(state, gpus)
        run("tar", "--create", f"--file={disk}", f"--directory={tree}", "etc", "usr", "var")


def cards_archive(spec: str) -> str:
    """The folder `cards`, as a tar archive in base64."""
    with public_umask(), tempfile.TemporaryDirectory() as scratch:
        _write_cards(Path(scratch), spec)
        run("tar", "--create", "--file=cards.tar", "cards", cwd=Path(scratch))
        return base64.b64encode(Path(scratch, "cards.tar").read_bytes()).decode()


def _write_cards(state: Path, spec: str) -> None:
    write_tree(state / "cards/bound", spec)
    write_tree(state / "cards/unbound", spec, amdgpu_loaded=False)
