---
- name: Gate every host
  ansible.builtin.import_playbook: gate.yml
  vars:
    __preflight_parts: [cards, ollama, kernel_trial]

- name: Try the new kernel on the hosts in turn
  hosts: "{{ groups.gfx_accepted | default('!all') }}"
  strategy: linear
  gather_facts: false
  become: true
  tags: [always]
  vars:
    gfx_planned: true
    __gfx_tasks: "{{ playbook_dir }}/tasks"
    __gfx_steps: kernel_upgrade.yml
  tasks:
    - name: Prepare, while the host serves as before
      block:
        - name: Lock the host
          ansible.builtin.import_tasks: tasks/rollout/lock.yml

        - name: Find the kernel to try
          gfxfleet.rocm.kernel_trial:
            step: find
            kernel: "{{ gfx_plan.kernel_version }}"
            lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
          timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_stage_seconds') }}"
          register: __gfx_upgrade

        - name: Refuse a kernel that the driver is known not to build on
          gfxfleet.rocm.gfx_gate:
            facts: "{{ ansible_facts.amd_gpu }}"
            parts: [kernel_trial]
            trial_kernel: "{{ __gfx_upgrade.kernel }}"
          when: __gfx_upgrade.kernel is not none

        - name: Work out the host's part in the rollout
          ansible.builtin.set_fact:
            __gfx_work: "{{ lookup('gfxfleet.rocm.rollout', 'work', changes=[__gfx_upgrade.kernel] | select) }}"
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
