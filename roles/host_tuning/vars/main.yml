---
__host_tuning_files:
  udev: /etc/udev/rules.d/70-gfxfleet-amdgpu.rules
  limits: /etc/security/limits.d/70-gfxfleet-memlock.conf
