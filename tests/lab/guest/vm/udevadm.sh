#!/bin/sh
# The simulated cards hide the real /dev/kfd and render node in /sys/class, where `udevadm trigger` looks for them.
[ -w /run/gfxlab ] || exec /usr/bin/udevadm "$@"
exec unshare --mount sh -c 'umount -q /sys/class/drm /sys/class/kfd; exec /usr/bin/udevadm "$@"' udevadm "$@"
