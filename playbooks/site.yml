---
- name: Gate every host
  ansible.builtin.import_playbook: gate.yml

- name: Apply the plan and prove it, in batches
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
      tags: [always]

    - name: Converge
      block:
        - name: Set up the driver
          ansible.builtin.import_role:
            name: gfxfleet.rocm.amdgpu
          tags: [amdgpu]

        - name: Tune the host
          ansible.builtin.import_role:
            name: gfxfleet.rocm.host_tuning
          tags: [host_tuning]

        - name: Deploy Ollama
          ansible.builtin.import_role:
            name: gfxfleet.rocm.ollama
          tags: [ollama]

        - name: Prove it
          ansible.builtin.import_role:
            name: gfxfleet.rocm.verify
          tags: [verify]

        - name: Note the result
          ansible.builtin.set_fact:
            __gfx_line: "{{ verify_result.summary | default(gfx_plan.summary ~ ' | NOT PROVEN: verify did not run') }}"
          tags: [always]
      rescue:
        - name: Note the failure
          ansible.builtin.import_tasks: tasks/note_failure.yml
          tags: [always]

- name: Report
  ansible.builtin.import_playbook: report.yml
