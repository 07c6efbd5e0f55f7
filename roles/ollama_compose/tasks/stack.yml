---
- name: Set up the stack
  ansible.builtin.include_tasks: "{{ role_path }}/tasks/project.yml"
  vars:
    __ollama_compose_plan: "{{ gfx_plan.compose }}"
    __ollama_compose_monitored: []
    __ollama_compose_fleet: {}
