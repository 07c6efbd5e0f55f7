---
- name: Remove the role's files
  gfxfleet.rocm.host_files:
    files:
      - {path: "{{ __amdgpu_autoload_file }}", state: absent}
      - {path: /etc/apt/sources.list.d/gfxfleet-firmware.sources, state: absent}
