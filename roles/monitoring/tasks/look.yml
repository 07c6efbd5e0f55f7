---
- name: See what would change about monitoring
  gfxfleet.rocm.monitoring_setup:
    state: "{{ 'present' if gfx_plan.monitoring else 'absent' }}"
    plan: "{{ gfx_plan.monitoring or omit }}"
    program: "{{ __monitoring_program_files if gfx_plan.monitoring else omit }}"
    units: "{{ __monitoring_units if gfx_plan.monitoring else omit }}"
  changed_when: false
  failed_when: false
  register: __monitoring_look
