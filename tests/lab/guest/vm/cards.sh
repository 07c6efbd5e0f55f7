#!/bin/sh
# Shows the simulated cards: always on the PCI bus, and bound while a module named amdgpu is loaded.
# Only four folders of links are covered. /sys/devices, /sys/block and /sys/module stay real.
set -eu
run=/run/gfxlab
[ -d $run ] || exit 0
exec 9> $run/cards.lock
flock --wait 120 9

# Each load gives the module's folder a new inode.
load=$(stat --format=%i /sys/module/amdgpu 2> /dev/null) || load=none
if [ "${1:-}" != --force ] && [ -e "$run/shown-$load" ]; then exit 0; fi
tree=/var/lib/gfxlab/cards/bound
[ "$load" != none ] || tree=/var/lib/gfxlab/cards/unbound

# A view stays mounted, and only its links change, so that running services follow.
show() {
    view=$run/view/$1
    [ -d "/sys/$1" ] || return 0
    mkdir -p "$view"
    rm -f "$view"/*
    set -- "$1" "$run/sys/$1"/*
    folder=$1
    shift
    if [ -e "$1" ]; then ln -s "$@" "$view"; fi
    mountpoint -q "/sys/$folder" || mount --bind "$view" "/sys/$folder"
}

[ -d $run/real-pci ] || cp -a /sys/bus/pci/devices $run/real-pci
rm -rf $run/sys $run/shown-*
cp -a $tree/sys $run/sys
rm -rf $run/sys/module
ln -s /sys/module $run/sys/module

# The lab's own nodes are null devices, with the major number 1.
for node in /dev/kfd /dev/dri/*; do
    if [ -c "$node" ] && [ "$(stat --format=%t "$node")" = 1 ]; then rm "$node"; fi
done
if [ "$load" != none ] && [ ! -e /sys/module/amdgpu/version ] && [ -e $tree/dev/dri/renderD128 ]; then
    # Beside the inbox driver's own /dev/kfd, this gives a render node that udev and device policies take seriously.
    /usr/sbin/modprobe vgem
    /usr/bin/udevadm settle --timeout=60
elif [ -d /sys/module/vgem ]; then
    rmmod vgem || true
fi
[ -d /sys/class/drm ] || /usr/sbin/modprobe drm

for file in $tree/dev/kfd $tree/dev/dri/*; do
    node=${file#"$tree"}
    if [ ! -e "$file" ] || [ -e "$node" ]; then continue; fi
    case $node in */card*) group=video ;; *) group=render ;; esac
    mkdir -p "${node%/*}"
    mknod -m 0660 "$node" c 1 3
    chgrp $group "$node"
done

show class/drm
show class/hwmon
show class/kfd
show bus/pci/devices
cp -a $run/real-pci/. $run/view/bus/pci/devices
: > "$run/shown-$load"
