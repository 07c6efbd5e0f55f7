---
# The ollama role takes the stack along.
- name: Remove Ollama with its stack, and the watcher
  ansible.builtin.include_role:
    name: gfxfleet.rocm.{{ __ollama_compose_role }}
    tasks_from: remove
  loop: [ollama, monitoring]
  loop_control:
    loop_var: __ollama_compose_role
