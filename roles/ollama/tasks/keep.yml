---
- name: Detect and decide
  ansible.builtin.import_tasks: "{{ role_path }}/tasks/installed.yml"

- name: Keep the proven release and settings, and prune older releases
  gfxfleet.rocm.ollama_state:
    step: keep
    accept_unverified: "{{ gfx_plan.verify.accept_unverified }}"
  when: not __ollama_served.kept | default(false) and not ansible_check_mode
