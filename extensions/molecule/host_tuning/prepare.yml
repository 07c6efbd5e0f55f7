---
- name: Prepare
  hosts: gpu_hosts
  gather_facts: false
  become: true
  tasks:
    - name: Create two users
      ansible.builtin.user:
        name: "{{ item }}"
      loop: [operator1, bystander]
