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
      timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_stuck_seconds') }}"
      block:
        - name: See whether it can be uninstalled
          ansible.builtin.import_tasks: tasks/uninstall_check.yml

        - name: Detect the host
          gfxfleet.rocm.gfx_facts:

        - name: Accept the host
          ansible.builtin.group_by:
            key: gfx_accepted
          changed_when: false

        - name: Note that it waits
          ansible.builtin.set_fact:
            __gfx_line: "UNTOUCHED: the rollout stopped"
      rescue:
        - name: Keep the refusal for the report
          ansible.builtin.set_fact:
            __gfx_failed: true
            __gfx_line: "REFUSED, nothing changed: {{ ansible_failed_result.msg | default('the host could not be read') }}"

- name: Uninstall the hosts in turn
  hosts: "{{ groups.gfx_accepted | default('!all') }}"
  strategy: linear
  gather_facts: false
  become: true
  tags: [always]
  vars:
    __gfx_tasks: "{{ playbook_dir }}/tasks"
    __gfx_steps: uninstall.yml
  tasks:
    - name: Prepare, while the host serves as before
      block:
        - name: Lock the host
          ansible.builtin.import_tasks: tasks/rollout/lock.yml

        - name: Work out the host's part in the rollout
          ansible.builtin.set_fact:
            __gfx_work: "{{ lookup('gfxfleet.rocm.rollout', 'work', changes=['uninstall']) }}"
            __gfx_state: waiting
      rescue:
        - name: Leave the host out
          ansible.builtin.import_tasks: tasks/rollout/leave_out.yml

    - name: Roll out
      ansible.builtin.import_tasks: tasks/rollout/turns.yml

- name: Report
  ansible.builtin.import_playbook: report.yml
  vars:
    __gfx_is_rollout: true
