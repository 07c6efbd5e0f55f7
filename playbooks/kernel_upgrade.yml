---
- name: Gate every host
  ansible.builtin.import_playbook: gate.yml
  vars:
    __preflight_parts: [cards, ollama, kernel_trial]

- name: Try the new kernel, in batches
  hosts: "{{ groups.gfx_accepted | default('!all') }}"
  serial: "{{ gfx_batches | default([1, '25%']) }}"
  gather_facts: false
  become: true
  vars:
    gfx_planned: true
  tasks:
    - name: Stop after a failed batch
      ansible.builtin.meta: end_play
      when: groups.gfx_failed is defined

    - name: Upgrade the kernel
      block:
        - name: Find the kernel to try
          gfxfleet.rocm.kernel_trial:
            step: find
            kernel: "{{ gfx_plan.kernel_version }}"
            lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
          register: __gfx_upgrade

        - name: Prove the host first, so that a later failure is the new kernel's
          ansible.builtin.import_role:
            name: gfxfleet.rocm.verify
          when: __gfx_upgrade.kernel != ansible_facts.amd_gpu.kernel.running

        - name: Try it
          ansible.builtin.include_tasks: tasks/kernel_trial.yml
          when: __gfx_upgrade.kernel is not none

        - name: Note the result
          ansible.builtin.set_fact:
            __gfx_line: >-
              kernel {{ ansible_facts.amd_gpu.kernel.running }} |
              {{ verify_result.summary }}
      rescue:
        - name: Note the failure
          ansible.builtin.import_tasks: tasks/note_failure.yml

        - name: Go back to the old kernel
          ansible.builtin.include_tasks: tasks/kernel_return.yml
          when: __gfx_on_trial | default(false) and not ansible_check_mode

- name: Report
  ansible.builtin.import_playbook: report.yml
