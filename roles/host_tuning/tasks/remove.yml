---
- name: Remove the role's files
  gfxfleet.rocm.host_files:
    files:
      - {path: "{{ __host_tuning_files.udev }}", state: absent}
      - {path: "{{ __host_tuning_files.limits }}", state: absent}

- name: Remove the kernel's settings
  gfxfleet.rocm.kernel_settings:
    state: absent
    lock_seconds: "{{ lookup('gfxfleet.rocm.removal_wishes').lock_seconds }}"

- name: End the memberships that the role added
  gfxfleet.rocm.card_users:
    state: absent
