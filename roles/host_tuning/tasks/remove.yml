---
- name: Remove the role's files
  gfxfleet.rocm.host_files:
    files:
      - {path: "{{ __host_tuning_files.udev }}", state: absent}
      - {path: "{{ __host_tuning_files.limits }}", state: absent}

- name: Remove the kernel's settings
  gfxfleet.rocm.kernel_settings:
    state: absent
