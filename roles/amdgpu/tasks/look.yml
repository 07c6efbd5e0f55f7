---
- name: See what would change about the driver
  gfxfleet.rocm.amdgpu_driver:
    plan: "{{ gfx_plan.amdgpu }}"
  when: gfx_plan.amdgpu is not none
  changed_when: false
  failed_when: false
  register: __amdgpu_look
