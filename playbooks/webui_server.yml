---
- name: Run the central Open WebUI
  hosts: "{{ groups.webui_servers | default([]) or '!all' }}"
  serial: 1
  gather_facts: false
  become: true
  tags: [gateway, webui_server]
  vars:
    __gfx_entry_point: webui
  tasks:
    - name: Set up the server
      ansible.builtin.import_tasks: tasks/central_server.yml

    - name: Say where it is
      ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }}: {{ __ollama_compose_webui_gate.plan.webui.notes | join(' | ') }}
          | reaches {{ reached }} of {{ reached + __ollama_compose_gateways.faults | length }} gateways
      vars:
        reached: "{{ __ollama_compose_gateways.reached | length }}"
