---
- name: Run the central Prometheus and Grafana
  hosts: "{{ groups.monitoring_servers | default([]) or '!all' }}"
  serial: 1
  gather_facts: false
  become: true
  tags: [monitoring, monitoring_server]
  vars:
    __gfx_entry_point: central
  tasks:
    - name: Set up the server
      ansible.builtin.import_tasks: tasks/central_server.yml

    - name: Say where it is
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }}: {{ __ollama_compose_gate.plan.central.notes | join(' | ') }}"
