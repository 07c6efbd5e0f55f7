---
- name: Prove a host that has nothing to change
  block:
    - name: Say what waits for a reboot
      ansible.builtin.include_role:
        name: gfxfleet.rocm.reboot
        apply: {tags: [reboot]}
      when: gfx_plan.reboot.causes | length > 0
      tags: [reboot]

    - name: Have Compose check the services beside Ollama
      ansible.builtin.include_role:
        name: gfxfleet.rocm.ollama_compose
        tasks_from: stack
        apply: {tags: [ollama, ollama_compose]}
      when: gfx_plan.compose is not none
      tags: [ollama, ollama_compose]

    - name: Prove it
      ansible.builtin.import_role:
        name: gfxfleet.rocm.verify
      tags: [verify]

    - name: Have the gateway checked
      ansible.builtin.include_role:
        name: gfxfleet.rocm.gateway
        apply: {tags: [gateway]}
      when: gfx_plan.gateway is not none
      tags: [gateway]

    - name: Note the result
      ansible.builtin.import_tasks: "{{ __gfx_tasks }}/site/note_result.yml"
  rescue:
    - name: Note the failure
      ansible.builtin.include_tasks:
        file: "{{ __gfx_tasks }}/note_failure.yml"
        apply: {tags: [always]}
      tags: [always]
