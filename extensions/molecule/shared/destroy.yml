---
- name: Remove the lab
  hosts: localhost
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Remove the lab
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python }} -m tests.lab down"
        chdir: "{{ playbook_dir }}/../../.."
      changed_when: true
