---
- name: Remove the ROCm that the role installed
  gfxfleet.rocm.rocm_install:
    state: absent
