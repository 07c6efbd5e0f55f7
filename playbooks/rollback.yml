---
- name: Gate every host on what it runs
  ansible.builtin.import_playbook: gate.yml
  vars:
    __preflight_parts: [ollama]
    __preflight_as_installed: true

- name: Go back and prove it, in batches
  hosts: "{{ groups.gfx_accepted | default('!all') }}"
  serial: "{{ gfx_batches | default([1, '25%']) }}"
  gather_facts: false
  become: true
  vars:
    gfx_planned: true
    __preflight_as_installed: true
  tasks:
    - name: Stop after a failed batch
      ansible.builtin.meta: end_play
      when: groups.gfx_failed is defined

    - name: Go back
      vars:
        __gfx_move: >-
          {{ ('would roll' if ansible_check_mode else 'rolled') ~ ' back to ' ~ __ollama_return.went_back_to
             if __ollama_return.went_back_to else 'no rollback needed' }}
      block:
        - name: Put back the earlier release and its settings
          ansible.builtin.import_role:
            name: gfxfleet.rocm.ollama
            tasks_from: rollback

        - name: Prove it
          ansible.builtin.import_tasks: tasks/prove_after_boot.yml
          when: __ollama_return.can_be_proven and not ansible_check_mode

        - name: Note the result
          ansible.builtin.set_fact:
            __gfx_line: "{{ verify_result.summary | default(gfx_plan.summary ~ ' | NOT PROVEN') }} | {{ __gfx_move }}"
      rescue:
        # Nothing has changed on such a host, so the others go on.
        - name: Note that there is no way back
          ansible.builtin.set_fact:
            __gfx_failed: true
            __gfx_line: "{{ gfx_plan.summary }} | NOT ROLLED BACK: {{ __ollama_return.msg }}"
          when: __ollama_return.refused | default(false)

        - name: Note the failure
          when: not __ollama_return.refused | default(false)
          block:
            - name: Hold back the other hosts
              ansible.builtin.import_tasks: tasks/note_failure.yml

            - name: Say how far it got
              ansible.builtin.set_fact:
                __gfx_line: "{{ __gfx_line }} | {{ 'THE ROLLBACK FAILED' if __ollama_return is failed else __gfx_move }}"

- name: Report
  ansible.builtin.import_playbook: report.yml
