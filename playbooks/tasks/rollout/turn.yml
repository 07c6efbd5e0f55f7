---
- name: Choose whose turn it is # noqa: run-once[task]
  ansible.builtin.set_fact:
    __gfx_turn: "{{ lookup('gfxfleet.rocm.rollout', 'next') }}"
  run_once: true
  tags: [always]

- name: Go on with {{ __gfx_turn.label }}
  ansible.builtin.include_tasks: "{{ __gfx_tasks }}/rollout/host.yml"
  when: inventory_hostname in __gfx_turn.hosts
  tags: [always]
