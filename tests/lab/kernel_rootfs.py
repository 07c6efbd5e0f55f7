"""Adds the older kernel, DKMS and GRUB's tools to a copy of the bare system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import debian, kernels
from .cache import cached
from .paths import guest_file
from .rootfs import RootFs
from .system import run, write

ROOT_UUID = "6766786c-6162-4000-8000-000000000001"
PACKAGES = ("dkms", "gcc", "grub2-common", "initramfs-tools", "make")
# Stands for something that the host's owner chose, and that the collection has to keep.
OWN_ARGUMENT = "consoleblank=600"
GRUB_DEFAULTS = f"""GRUB_DEFAULT=0
GRUB_TIMEOUT=0
GRUB_DISTRIBUTOR=Debian
GRUB_CMDLINE_LINUX_DEFAULT="quiet {OWN_ARGUMENT}"
GRUB_CMDLINE_LINUX="console=ttyS0,115200 net.ifnames=0 mitigations=off"
GRUB_TERMINAL=serial
GRUB_SERIAL_COMMAND="serial --speed=115200"
"""
# With no network and no disk in sight, nothing that a package does can reach this machine.
ENTER = """
mount -t proc proc "$0/proc"
mount -t tmpfs tmpfs "$0/run"
mkdir "$0/run/debian" "$0/run/apt"
mount --bind -o ro "$1" "$0/run/debian"
cp "$2" "$0/run/old-meta.deb"
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive chroot "$0" sh -ec "$3"
"""
INSTALL = """
for program in grub-probe update-initramfs; do
    dpkg-divert --local --rename --add /usr/sbin/$program
    install /usr/local/lib/gfxlab/$program /usr/sbin/
done
echo 'deb [trusted=yes] file:/run/debian {codename} main non-free-firmware' > /run/lab.list
apt='apt-get -oDir::Etc::sourcelist=/run/lab.list -oDir::State::lists=/run/apt -oDir::Cache=/run/apt'
$apt update
$apt install --yes --no-install-recommends /run/old-meta.deb {packages}
cp /usr/local/lib/gfxlab/grub-defaults /etc/default/grub
mkdir -p /boot/grub
grub-editenv /boot/grub/grubenv create
touch /etc/.updated /var/.updated
"""
CONTAINER = """
gcc -nostartfiles -nodefaultlibs -shared -fPIC -O2 \
-o /usr/local/lib/gfxlab/uname.so /usr/local/lib/gfxlab/uname.c -l:libc.so.6
echo /usr/local/lib/gfxlab/uname.so > /etc/ld.so.preload
# These hooks do nothing once they notice a container.
sed -i 's/systemd-detect-virt --quiet --container/false/' /etc/kernel/post*.d/zz-update-grub
update-grub
"""


@dataclass(frozen=True)
class Recipe:
    """What one kind of host adds: packages, files that are written before them, and a script that runs last."""

    packages: Sequence[str]
    files: Mapping[str, str]
    script: str

    def with_kernel(self, base: RootFs, repository: debian.Repository) -> "Recipe":
        packages = [*PACKAGES, *kernels.packages(repository.kernels.old), *self.packages]
        files = {
            "etc/dpkg/dpkg.cfg.d/lab": guest_file("kernel/dpkg.cfg"),
            "usr/local/lib/gfxlab/grub-defaults": GRUB_DEFAULTS,
            "usr/local/lib/gfxlab/grub-probe": guest_file("kernel/grub-probe.sh").replace("@ROOT_UUID@", ROOT_UUID),
            "usr/local/lib/gfxlab/update-initramfs": guest_file("kernel/update-initramfs.sh"),
        }
        script = INSTALL.format(codename=base.codename, packages=" ".join(packages))
        return Recipe(packages, files | dict(self.files), script + self.script)

    def make(self, base: RootFs, repository: debian.Repository, tree: Path) -> None:
        run("cp", "--archive", "--reflink=auto", base.tree, tree, timeout=600)
        for name, text in self.files.items():
            write(tree / name, text, 0o755 if text.startswith("#!") else 0o644)
        run(
            *("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "sh", "-ec", ENTER),
            *(tree, repository.root, repository.old_meta_package, self.script),
            timeout=1800,
        )


def for_container(base: RootFs, repository: debian.Repository) -> RootFs:
    files = {"usr/local/lib/gfxlab/uname.c": guest_file("kernel/uname.c")}
    recipe = Recipe((), files, CONTAINER).with_kernel(base, repository)
    folder = cached(
        f"rootfs-kernel-{base.codename}",
        (recipe, repository.root.parent.name),
        lambda folder: recipe.make(base, repository, folder / "tree"),
    )
    return replace(base, tree=folder / "tree")
