#!/bin/sh
# Runs early in each boot of a VM host.
set -eu
state=/var/lib/gfxlab
read -r name < /etc/hostname
read -r address < $state/address
echo "$name" > /proc/sys/kernel/hostname

modprobe virtio_net
printf 'address add %s dev eth0\nlink set eth0 up\n' "$address" | ip -batch -

mkdir -p /run/gfxlab
ln -s $state/faults.json /run/gfxlab/

# What udev does for a card on the bus. --use-blacklist also honours modprobe.blacklist= on the command line.
if [ -d $state/cards/bound/sys/module/amdgpu ]; then
    /usr/sbin/modprobe --use-blacklist amdgpu || true
fi
exec /usr/local/lib/gfxlab/cards
