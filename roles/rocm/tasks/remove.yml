---
- name: Remove the ROCm that the role installed
  gfxfleet.rocm.rocm_install:
    state: absent
    lock_seconds: "{{ lookup('gfxfleet.rocm.removal_wishes').lock_seconds }}"
