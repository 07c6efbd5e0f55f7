---
- name: Remove the role's files and repository
  gfxfleet.rocm.amdgpu_driver:
    state: absent
