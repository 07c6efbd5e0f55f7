---
# How a role that downloads begins when it runs alone.
- name: Detect and decide
  ansible.builtin.import_tasks: "{{ role_path }}/tasks/main.yml"

- name: Open the way out
  ansible.builtin.include_role:
    name: gfxfleet.rocm.host_proxy
    tasks_from: apply
  vars:
    __host_proxy_restart: "{{ __preflight_restart_docker | default(false) }}"
  when: gfx_plan.proxy is not none
