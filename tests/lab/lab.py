"""Brings the whole lab up and down."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from . import cards, cgroups, container, debian, network, prerequisites, releases, rootfs, ssh
from .host import Host
from .mirror import Mirror
from .paths import CHECKOUT, LOCK, RUNTIME, STATE
from .system import LabError, locked, public_umask, require_root, run, write

INVENTORY = STATE / "inventory.yml"
OWNER = RUNTIME / "owner"
# Without CAP_SYS_RESOURCE, a container cannot raise the limit that it inherits.
MEMLOCK_LIMIT = 8 * 1024 * 1024


def setup() -> None:
    """Install and build everything that a lab on the default system needs."""
    prerequisites.install()
    debian.repository(rootfs.build())
    for flavour in releases.FLAVOURS:
        _releases(flavour, rootfs.DEFAULT_OS)


@dataclass(frozen=True)
class Lab:
    hosts: list[Host]
    mirror: Mirror
    inventory: Path = INVENTORY

    @classmethod
    def up(
        cls,
        hosts: int = 1,
        gpus: str = "mi50x2",
        *,
        false_gpu: bool = False,
        standin: bool = False,
        os: str = rootfs.DEFAULT_OS,
    ) -> Lab:
        """Boot fresh hosts, in place of any that this checkout has."""
        cards.parse(gpus)
        if false_gpu and standin:
            raise LabError("Choose the false GPU or the stand-in, not both.")
        if not 1 <= hosts <= network.MAX_HOSTS:
            raise LabError(f"A lab has 1 to {network.MAX_HOSTS} hosts.")
        prerequisites.install()
        system = rootfs.build(os)
        flavour: releases.Flavour = "standin" if standin else "false-gpu" if false_gpu else "plain"
        content = {"debian": debian.repository(system), **_releases(flavour, os)}
        lab = cls._with_hosts(hosts)
        with locked(LOCK, timeout=300), public_umask():
            if other := _other_checkout():
                raise LabError(f"The lab of {other} is up, and a machine has room for one. Take it down there first.")
            _tear_down()
            try:
                lab._start(system, gpus, content)
            except BaseException:
                _tear_down()
                raise
        return lab

    @classmethod
    def attach(cls) -> Lab:
        """The lab that is already up."""
        require_root()
        if not INVENTORY.exists() or _other_checkout() or not cgroups.pids():
            raise LabError("No lab is up. Start one with: make lab-up")
        return cls._with_hosts(len(list((STATE / "hosts").iterdir())))

    @staticmethod
    def down() -> None:
        """Remove whatever exists of this checkout's lab."""
        require_root()
        with locked(LOCK, timeout=300):
            if _other_checkout():
                _remove(STATE)
            else:
                _tear_down()

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    @classmethod
    def _with_hosts(cls, count: int) -> Lab:
        return cls([Host(number) for number in range(1, count + 1)], Mirror(STATE / "mirror"))

    def _start(self, system: rootfs.RootFs, gpus: str, content: dict[str, Path]) -> None:
        write(OWNER, str(CHECKOUT))
        # The hosts' files belong to users that mean something else on this machine.
        (STATE / "hosts").mkdir(mode=0o700, parents=True)
        network.create()
        ssh.create_client_key()
        for host in self.hosts:
            container.start(host, system, gpus, f"{self.mirror.url}/debian")
        for path, source in content.items():
            self.mirror.publish(source, path)
        self.mirror.start()
        for host in self.hosts:
            container.wait_until_booted(host)
        write(self.inventory, self._inventory_text())

    def _inventory_text(self) -> str:
        variables = {
            **ssh.ansible_variables(),
            "ollama_download_url": f"{self.mirror.url}/ollama",
            "gpu_memlock_limit": MEMLOCK_LIMIT,
        }
        lines = ["---", "gpu_hosts:", "  hosts:"]
        for host in self.hosts:
            lines += [f"    {host.name}:", f"      ansible_host: {host.address}"]
        lines += ["  vars:", *(f"    {name}: {json.dumps(value)}" for name, value in variables.items())]
        return "\n".join(lines) + "\n"


def _releases(flavour: releases.Flavour, os_name: str) -> dict[str, Path]:
    return {
        f"ollama/v{version}": releases.release(version, flavour, cxx_runtime=os_name == "debian12")
        for version in releases.ROCM_TARGETS
    }


def _other_checkout() -> Path | None:
    """Another checkout whose lab is alive. A lab whose state was deleted is anybody's to clear."""
    owner = Path(OWNER.read_text()) if OWNER.exists() else CHECKOUT
    return owner if owner != CHECKOUT and (owner / STATE.name).is_dir() and cgroups.pids() else None


def _tear_down() -> None:
    ssh.close_masters()
    cgroups.end_all()
    network.remove()
    container.clean_up()
    _remove(STATE, RUNTIME)


def _remove(*folders: Path) -> None:
    run("rm", "-rf", "--one-file-system", *folders, timeout=300)
