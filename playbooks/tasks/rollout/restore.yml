---
- name: Restore the host
  tags: [always]
  block:
    - name: Run your restore tasks
      ansible.builtin.include_tasks: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_restore_tasks') }}"

    - name: Record that the host is in service
      gfxfleet.rocm.host_files:
        files:
          - {path: /var/lib/gfxfleet/drained.json, state: absent, show_diff: false}

    - name: Note that it is
      ansible.builtin.set_fact:
        __gfx_drained: false
