---
- name: The floor
  hosts: gpu_hosts
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:
