---
# What the host serves has not been touched, so the others go on.
- name: Leave the host out
  ansible.builtin.set_fact:
    __gfx_failed: true
    __gfx_state: left
    __gfx_line: >-
      {{ gfx_plan.summary ~ ' | ' if gfx_plan is defined else '' }}FAILED at "{{ ansible_failed_task.name }}",
      before its turn: {{ (ansible_failed_result.msg | default('see above', true)).splitlines() | first }}
  tags: [always]
