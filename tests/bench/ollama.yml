---
- name: The ollama role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  roles:
    - gfxfleet.rocm.ollama
