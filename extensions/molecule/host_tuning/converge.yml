---
- name: Run the role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars:
    gpu_users: [operator1]
  roles:
    - gfxfleet.rocm.host_tuning
