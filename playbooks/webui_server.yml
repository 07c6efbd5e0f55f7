---
- name: Run the central Open WebUI
  hosts: "{{ groups.webui_servers | default([]) or '!all' }}"
  serial: 1
  gather_facts: false
  become: true
  tags: [gateway, webui_server]
  tasks:
    - name: Stop after a failed batch
      ansible.builtin.meta: end_play
      when: groups.gfx_failed is defined

    - name: Set up the server
      ansible.builtin.include_role:
        name: gfxfleet.rocm.ollama_compose
        tasks_from: webui

    - name: Say where it is
      ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }}: {{ __ollama_compose_webui_gate.plan.webui.notes | join(' | ') }}
          | reaches {{ reached }} of {{ reached + __ollama_compose_gateways.faults | length }} gateways
      vars:
        reached: "{{ __ollama_compose_gateways.reached | length }}"
