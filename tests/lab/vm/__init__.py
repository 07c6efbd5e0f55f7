"""QEMU hosts: a real boot loader, real kernels and real reboots."""
