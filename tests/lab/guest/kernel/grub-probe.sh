#!/bin/sh
# Describes the disk of a VM host, so that GRUB's real scripts run where there is no disk.
target=fs
while [ $# -gt 0 ]; do
    case $1 in
        --target=*) target=${1#*=} ;;
        --target | -t) target=$2 ;;
    esac
    shift
done
case $target in
    device) echo /dev/vda1 ;;
    disk) echo /dev/vda ;;
    drive) echo '(hd0,msdos1)' ;;
    compatibility_hint) echo hd0,msdos1 ;;
    fs) echo ext2 ;;
    fs_uuid) echo @ROOT_UUID@ ;;
    partmap) echo msdos ;;
esac
