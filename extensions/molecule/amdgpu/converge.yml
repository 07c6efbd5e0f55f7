---
- name: Run the role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  roles:
    - gfxfleet.rocm.amdgpu
