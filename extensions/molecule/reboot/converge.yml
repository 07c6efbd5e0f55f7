---
- name: Run the role alone, without consent
  hosts: gpu_hosts
  gather_facts: false
  become: true
  roles:
    - gfxfleet.rocm.reboot
  tasks:
    - name: Keep what it said
      ansible.builtin.copy:
        dest: /root/notice
        content: "{{ gfx_plan.reboot.notice }}"
        mode: "0600"
