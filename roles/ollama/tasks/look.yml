---
- name: See what would change about the release
  gfxfleet.rocm.ollama_release:
    release: "{{ gfx_plan.ollama }}"
  when: not __ollama_in_container and not gfx_plan.ollama.is_unpacked
  changed_when: false
  failed_when: false
  register: __ollama_look_release

- name: See what would change about the stack
  gfxfleet.rocm.compose_setup:
    step: prepare
    plan: "{{ gfx_plan.compose }}"
    files: "{{ query('gfxfleet.rocm.compose_files', plan=gfx_plan.compose) }}"
    secrets: "{{ lookup('gfxfleet.rocm.secrets').compose }}"
  when: __ollama_in_container
  changed_when: false
  failed_when: false
  register: __ollama_look_stack
