---
- name: Run the central Prometheus and Grafana
  hosts: "{{ groups.monitoring_servers | default([]) or '!all' }}"
  serial: 1
  gather_facts: false
  become: true
  tags: [monitoring, monitoring_server]
  tasks:
    - name: Stop after a failure in the fleet
      ansible.builtin.meta: end_play
      when: groups.gfx_failed is defined

    - name: Set up the server
      ansible.builtin.include_role:
        name: gfxfleet.rocm.ollama_compose
        tasks_from: central

    - name: Say where it is
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }}: {{ __ollama_compose_gate.plan.central.notes | join(' | ') }}"
