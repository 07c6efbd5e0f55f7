---
- name: Run the role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars:
    rocm_version: 7.2.4
  roles:
    - gfxfleet.rocm.rocm
