---
# An earlier playbook of the same run may have accepted it, and a host cannot leave a group.
- name: Skip a host that the gate has refused
  ansible.builtin.meta: end_host
  when: __gfx_failed | default(false)
  tags: [always]

- name: Keep other runs off the host
  gfxfleet.rocm.host_lock:
    step: take
    hours: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_lock_hours') }}"
    force: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_break_lock') }}"
    seen_since: "{{ ansible_facts.amd_gpu.locked_since or omit }}"
  timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_stuck_seconds') }}"
  register: __gfx_lock
  tags: [always]
