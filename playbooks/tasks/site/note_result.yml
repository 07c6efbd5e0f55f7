---
- name: Note the result
  ansible.builtin.set_fact:
    __gfx_line: "{{ verify_result.summary | default(gfx_plan.summary ~ ' | NOT PROVEN: verify did not run') }}"
    # Without a proof, a host that an earlier run left drained stays so.
    __gfx_serves: "{{ verify_result is defined or not __gfx_lock.drained }}"
  tags: [always]
