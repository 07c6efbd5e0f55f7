---
- name: See what would change about the gateway
  gfxfleet.rocm.gateway_setup:
    state: "{{ __gateway_arguments.state }}"
    plan: "{{ __gateway_arguments.plan }}"
    secrets: "{{ __gateway_arguments.secrets }}"
  when: __gateway_has_work
  changed_when: false
  failed_when: false
  register: __gateway_look
