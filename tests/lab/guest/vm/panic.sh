#!/bin/sh
# Runs in the initramfs, before any sysctl is applied, so only a boot argument can make the kernel restart.
[ "${1:-}" = prereqs ] && exit 0
read -r release < /proc/sys/kernel/osrelease
if [ -e "$rootmnt/var/lib/gfxlab/panic/$release" ]; then
    echo c > /proc/sysrq-trigger
fi
