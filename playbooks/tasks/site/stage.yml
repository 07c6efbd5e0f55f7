---
- name: Stage the downloads
  tags: [always]
  timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_stage_seconds') }}"
  block:
    - name: Note that this run stages
      ansible.builtin.group_by:
        key: gfx_staged
      changed_when: false

    - name: Get what Ollama needs
      ansible.builtin.import_role:
        name: gfxfleet.rocm.ollama
        tasks_from: stage
