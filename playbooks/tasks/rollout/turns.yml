---
# Not `serial`: that ends the whole run, with no report and the locks held, when a canary is lost.
# Tags go on single tasks here. Those of a block or an import would pass to the roles, and defeat --tags.
- name: Count the turns # noqa: run-once[task]
  ansible.builtin.set_fact:
    __gfx_turns: "{{ lookup('gfxfleet.rocm.rollout', 'turns') }}"
    __gfx_turn: {batches: 0}
  run_once: true
  tags: [always]

- name: Go through the hosts
  ansible.builtin.include_tasks: "{{ __gfx_tasks }}/rollout/turn.yml"
  loop: "{{ range(__gfx_turns) | list }}"
  loop_control:
    loop_var: __gfx_turn_number
  tags: [always]

- name: Let other runs at the host # noqa: ignore-errors
  gfxfleet.rocm.host_lock:
    step: release
  timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_stuck_seconds') }}"
  when: __gfx_lock.drained is defined and not ansible_check_mode
  # A stuck host has its line already.
  ignore_errors: true
  tags: [always]
