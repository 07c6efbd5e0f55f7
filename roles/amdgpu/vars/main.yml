---
__amdgpu_autoload_file: /etc/modules-load.d/gfxfleet-amdgpu.conf
