---
- name: Choose the hosts, changing nothing
  # With no host to work on, the play runs on the controller only to say so.
  hosts: "{{ __gfx_pattern if query('ansible.builtin.inventory_hostnames', __gfx_pattern) else 'localhost' }}"
  gather_facts: false
  tags: [always]
  vars:
    # There is no default, and none of the other playbooks' variables stands in for it.
    __gfx_pattern: "{{ gfx_uninstall_hosts | default('') | trim or '!all' }}"
  tasks:
    - name: Require the hosts to be named
      ansible.builtin.fail:
        msg: >-
          Nothing was removed: gfx_uninstall_hosts names no host of the inventory. Add -e gfx_uninstall_hosts=gpu07
          for one host, or -e gfx_uninstall_hosts=gpu_hosts for that whole group.
      when: inventory_hostname not in query('ansible.builtin.inventory_hostnames', __gfx_pattern)

    - name: Enter the host in the report
      ansible.builtin.group_by:
        key: gfx_targets
      changed_when: false

    - name: Check the host
      become: true
      block:
        - name: See whether it can be uninstalled
          ansible.builtin.import_tasks: tasks/uninstall_check.yml

        - name: Accept the host
          ansible.builtin.group_by:
            key: gfx_accepted
          changed_when: false

        - name: Note that it waits
          ansible.builtin.set_fact:
            __gfx_line: "UNTOUCHED or unfinished: the uninstall stopped"
      rescue:
        - name: Keep the refusal for the report
          ansible.builtin.set_fact:
            __gfx_failed: true
            __gfx_line: "REFUSED, nothing changed: {{ ansible_failed_result.msg | default('the host could not be read') }}"

- name: Uninstall, in batches
  hosts: "{{ groups.gfx_accepted | default('!all') }}"
  serial: "{{ gfx_batches | default([1, '25%']) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Stop after a failed batch
      ansible.builtin.meta: end_play
      when: groups.gfx_failed is defined

    - name: Uninstall
      block:
        - name: Remove what the collection made
          ansible.builtin.import_tasks: tasks/uninstall.yml
      rescue:
        - name: Keep the failure for the report
          ansible.builtin.set_fact:
            __gfx_failed: true
            __gfx_line: PARTLY UNINSTALLED, failed at "{{ ansible_failed_task.name }}". Another run finishes it.

        - name: Hold back the later batches
          ansible.builtin.group_by:
            key: gfx_failed
          changed_when: false

- name: Report
  ansible.builtin.import_playbook: report.yml
