---
- name: Gate every host on what it runs
  ansible.builtin.import_playbook: gate.yml
  vars:
    __preflight_parts: [ollama]
    __preflight_as_installed: true

- name: Go back and prove it, on the hosts in turn
  hosts: "{{ groups.gfx_accepted | default('!all') }}"
  strategy: linear
  gather_facts: false
  become: true
  tags: [always]
  vars:
    gfx_planned: true
    __preflight_as_installed: true
    __gfx_tasks: "{{ playbook_dir }}/tasks"
    __gfx_steps: rollback.yml
  tasks:
    - name: Prepare, while the host serves as before
      block:
        - name: Lock the host
          ansible.builtin.import_tasks: tasks/rollout/lock.yml

        - name: See where the host would go
          gfxfleet.rocm.ollama_state:
            step: rollback
            version: "{{ gfx_plan.rollback_version or omit }}"
            accept_unverified: "{{ gfx_plan.verify.accept_unverified }}"
          check_mode: true
          diff: false
          changed_when: false
          timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_stuck_seconds') }}"
          register: __gfx_way_back

        - name: Work out the host's part in the rollout
          ansible.builtin.set_fact:
            __gfx_work: "{{ lookup('gfxfleet.rocm.rollout', 'work', changes=[__gfx_way_back.went_back_to] | select) }}"
            __gfx_state: waiting
      rescue:
        - name: Leave the host out
          ansible.builtin.import_tasks: tasks/rollout/leave_out.yml

        - name: Note that there is no way back
          ansible.builtin.set_fact:
            __gfx_line: "{{ gfx_plan.summary }} | NOT ROLLED BACK: {{ __gfx_way_back.msg }}"
          when: __gfx_way_back.refused | default(false)

    - name: Roll out
      ansible.builtin.import_tasks: tasks/rollout/turns.yml

- name: Report
  ansible.builtin.import_playbook: report.yml
  vars:
    __gfx_is_rollout: true
