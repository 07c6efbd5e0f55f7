#!/bin/sh
# A real driver has bound its cards by the time that modprobe returns. The udev rule alone would come too late.
/usr/sbin/modprobe "$@" || exit
case " $* " in
    *" amdgpu "*) [ ! -w /run/gfxlab ] || /usr/local/lib/gfxlab/cards ;;
esac
