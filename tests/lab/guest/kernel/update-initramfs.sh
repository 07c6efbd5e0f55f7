#!/bin/sh
# Writes, in place of an initramfs, the modprobe settings that a real one would carry.
set -eu
[ "${1:-}" != --version ] || exec /usr/sbin/update-initramfs.distrib --version
mode= kernels=
while getopts cudtvk:b: option; do
    case $option in
        c | u | d) mode=$option ;;
        k) kernels=$OPTARG ;;
        \?) exit 2 ;;
    esac
done
case $kernels in
    all) kernels=$(linux-version list) ;;
    '') kernels=$(linux-version list | linux-version sort | tail -n 1) ;;
esac
for kernel in $kernels; do
    image=/boot/initrd.img-$kernel
    if [ "$mode" = d ]; then
        rm -f "$image"
    else
        echo "update-initramfs: Generating $image"
        { echo "simulated initramfs of $kernel"; grep -rs '^[^#]' /etc/modprobe.d | sort; } > "$image"
    fi
done
