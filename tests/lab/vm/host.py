"""A host in QEMU."""

import json
import shlex
from pathlib import Path

from .. import cgroups, network, ssh
from ..guest.places import FAULTS
from ..host import BOOT_ID, BOOT_SECONDS, ENVIRONMENT, Host
from ..identity import PROGRAMS
from ..system import run, wait_for, write
from . import qemu, seed
from .image import Image
from .seed import GUEST_STATE

# A guest that has gone down leaves its connections open.
KEEPALIVE = ("-o", "BatchMode=yes", "-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=6")


class VmHost(Host):
    def start(self, image: Image, gpus: str, apt_url: str) -> None:
        self.folder.mkdir(parents=True)
        disk, seed_disk = self.folder / "disk.qcow2", self.folder / "seed.tar"
        run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image.disk, disk)
        seed.write_disk(seed_disk, self, gpus, apt_url, image.codename)
        tap = network.add_tap(self.name)
        write(self._command, json.dumps(qemu.command(image.acceleration, disk, seed_disk, tap, self.number)))
        self._power_on()

    def wait_until_up(self, timeout: float = BOOT_SECONDS) -> None:
        self._wait_for_boot(timeout)

    def reboot(self) -> None:
        before = self.boot_id()
        # The connection may end before the command does.
        self.run("systemctl reboot", check=False, timeout=60)
        self._wait_for_boot(BOOT_SECONDS, other_than=before)
        ssh.close_masters()

    def power_cut(self) -> None:
        cgroups.end(self.name)
        ssh.close_masters()
        self._power_on()
        self.wait_until_up()

    def panic_on_kernel(self, release: str | None) -> None:
        mark = f"touch panic/{shlex.quote(release)}" if release else ":"
        self._change_state(f"rm -rf panic; mkdir panic; {mark}")

    def set_cards(self, spec: str) -> None:
        self._change_state(f"rm -r cards; base64 -d | tar -x; /{PROGRAMS}/cards --force", seed.cards_archive(spec))

    def _store_faults(self, text: str) -> None:
        self._change_state(f"cat > faults.new; mv faults.new {FAULTS.name}", text)

    def _change_state(self, script: str, stdin: str = "") -> None:
        self.run(f"set -e; cd {GUEST_STATE}; {script}; sync", stdin=stdin)

    def _as_root(self, argv: list[str]) -> list[str]:
        settings = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
        remote = shlex.join(["exec", "sudo", "env", "--chdir=/", "-i", *settings, *argv])
        return [*ssh.command(self.address, *KEEPALIVE), remote]

    @property
    def _command(self) -> Path:
        return self.folder / "qemu.json"

    def _power_on(self) -> None:
        cgroups.spawn(self.name, json.loads(self._command.read_text()), self.console_log)

    def _wait_for_boot(self, timeout: float, other_than: str = "") -> None:
        def booted() -> bool:
            cgroups.require_running(self.name, self.console_log)
            if not network.accepts(self.address, 22):
                return False
            done = self.run(f"cat {BOOT_ID}; systemctl is-system-running --wait", check=False, timeout=timeout)
            boot_id, _, state = done.stdout.strip().partition("\n")
            return boot_id != other_than and state in ("running", "degraded")

        wait_for(f"{self.name} to boot", booted, timeout, interval=0.5, log=self.console_log)
