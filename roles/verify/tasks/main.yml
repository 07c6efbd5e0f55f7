---
- name: Detect and decide
  ansible.builtin.include_role:
    name: gfxfleet.rocm.preflight
  vars:
    __preflight_parts: [cards, ollama]
    __preflight_require_driver: true
  when: not gfx_planned | default(false)

- name: Prove where the tokens come from
  gfxfleet.rocm.ollama_check:
    plan: "{{ gfx_plan }}"
  register: verify_result
