---
- name: Run the role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars:
    monitoring_recorder: true
    monitoring_recorder_seconds: 1
  roles:
    - gfxfleet.rocm.monitoring
