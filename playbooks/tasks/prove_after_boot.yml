---
- name: Require every card to be up
  ansible.builtin.include_role:
    name: gfxfleet.rocm.preflight
  vars:
    __preflight_parts: [cards, ollama]
    __preflight_require_driver: true

- name: Wait for Ollama
  gfxfleet.rocm.ollama_service:
    release: "{{ gfx_plan.ollama }}"

- name: Prove where the tokens come from
  ansible.builtin.include_role:
    name: gfxfleet.rocm.verify
