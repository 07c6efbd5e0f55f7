---
- name: Drain the host, once
  when: not __gfx_has_drained and not ansible_check_mode
  tags: [always]
  block:
    # On the host, so that the next run restores it if this one dies.
    - name: Record that the host is drained
      gfxfleet.rocm.host_files:
        files:
          - {path: /var/lib/gfxfleet/drained.json, content: "{{ {'format': 1} | to_json }}\n", show_diff: false}
      when: lookup('gfxfleet.rocm.rollout', 'gfx_restore_tasks') is not none

    - name: Note that it has to be restored
      ansible.builtin.set_fact:
        __gfx_drained: "{{ __gfx_drained or lookup('gfxfleet.rocm.rollout', 'gfx_restore_tasks') is not none }}"
        __gfx_serves: false

    - name: Run your drain tasks
      ansible.builtin.include_tasks: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_drain_tasks') }}"
      when: lookup('gfxfleet.rocm.rollout', 'gfx_drain_tasks') is not none

    - name: Let the requests in flight finish
      gfxfleet.rocm.ollama_idle:
        timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_drain_seconds') }}"

    - name: Note that it is drained
      ansible.builtin.set_fact:
        __gfx_has_drained: true
