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

        - name: Install ROCm
          ansible.builtin.import_role:
            name: gfxfleet.rocm.rocm
          tags: [rocm]

        - name: Tune the host
          ansible.builtin.import_role:
            name: gfxfleet.rocm.host_tuning
          tags: [host_tuning]

        - name: Reboot if needed
          ansible.builtin.import_role:
            name: gfxfleet.rocm.reboot
          tags: [reboot]

        - name: Require every card to be up
          ansible.builtin.include_role:
            name: gfxfleet.rocm.preflight
          vars:
            __preflight_require_driver: true
          when:
            - gfx_plan.amdgpu.unbound | default([]) | length > 0 or gfx_plan.reboot.driver_pending
            - not ansible_check_mode
          tags: [amdgpu, ollama, verify]

        - name: Free the ports of a Compose stack that the host is leaving
          gfxfleet.rocm.compose_setup:
            step: remove
          when: gfx_plan.compose is none and 'gfxfleet' in ansible_facts.amd_gpu.docker.projects
          tags: [ollama]

        - name: Set up monitoring
          ansible.builtin.import_role:
            name: gfxfleet.rocm.monitoring
          tags: [monitoring]

        - name: Deploy Ollama
          ansible.builtin.import_role:
            name: gfxfleet.rocm.ollama
          tags: [ollama, ollama_compose]

        - name: Set up the gateway
          ansible.builtin.import_role:
            name: gfxfleet.rocm.gateway
          tags: [gateway]

        # A failed pull is no fault of a new release, so the proof still decides whether that stays.
        - name: Set up the models, and prove the host
          block:
            - name: Set up the models
              ansible.builtin.import_role:
                name: gfxfleet.rocm.ollama_models
              tags: [ollama_models]
          always:
            - name: Prove it
              ansible.builtin.import_role:
                name: gfxfleet.rocm.verify
              tags: [verify]

            - name: Keep it as the state to go back to
              ansible.builtin.import_role:
                name: gfxfleet.rocm.ollama
                tasks_from: keep
              tags: [verify]

        - name: Note the result
          ansible.builtin.set_fact:
            __gfx_line: "{{ verify_result.summary | default(gfx_plan.summary ~ ' | NOT PROVEN: verify did not run') }}"
          tags: [always]
      rescue:
        - name: Note the failure
          ansible.builtin.import_tasks: tasks/note_failure.yml
          tags: [always]

        - name: Go back from what is not proven
          ansible.builtin.include_tasks: tasks/go_back.yml
          when: not ansible_check_mode
          tags: [always]

- name: Report
  ansible.builtin.import_playbook: report.yml

# Last, so that a server that is down does not cost the fleet its report.
- name: Set up the central monitoring server
  ansible.builtin.import_playbook: monitoring_server.yml

- name: Set up the central Open WebUI
  ansible.builtin.import_playbook: webui_server.yml
