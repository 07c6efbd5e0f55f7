---
- name: Prepare
  hosts: gpu_hosts
  gather_facts: false
  become: true
  tasks:
    - name: Leave a boot argument waiting for a reboot
      ansible.builtin.import_role:
        name: gfxfleet.rocm.host_tuning

    - name: Keep the boot's id
      ansible.builtin.command: cp /proc/sys/kernel/random/boot_id /root/boot_id
      changed_when: true
