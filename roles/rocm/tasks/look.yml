---
- name: See what would change about ROCm
  gfxfleet.rocm.rocm_install:
    plan: "{{ gfx_plan.rocm }}"
  when: gfx_plan.rocm is not none
  changed_when: false
  failed_when: false
  register: __rocm_look
