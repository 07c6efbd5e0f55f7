---
- name: Take the host's turn
  block:
    - name: Renew the lock
      ansible.builtin.import_tasks: "{{ __gfx_tasks }}/rollout/renew.yml"
      when: __gfx_work.plan is not none and not ansible_check_mode

    - name: Note that the host has begun
      ansible.builtin.set_fact:
        __gfx_state: started
        __gfx_line: "{{ __gfx_line | replace('UNTOUCHED: the rollout stopped', 'UNFINISHED') }}"
        __gfx_drained: "{{ __gfx_lock.drained }}"
        __gfx_has_drained: false
        __gfx_serves: false
      tags: [always]

    # The steps set __gfx_line, and __gfx_serves if the host is fit for requests.
    - name: Take the steps
      ansible.builtin.include_tasks: "{{ __gfx_tasks }}/{{ __gfx_steps }}"
      tags: [always]

    - name: Put the host back into service
      ansible.builtin.include_tasks: "{{ __gfx_tasks }}/rollout/restore.yml"
      when:
        - __gfx_drained and __gfx_serves and not ansible_check_mode
        - lookup('gfxfleet.rocm.rollout', 'gfx_restore_tasks') is not none
      tags: [always]

    - name: Note how it went
      ansible.builtin.set_fact:
        __gfx_state: "{{ 'failed' if __gfx_failed | default(false) else 'done' }}"
      tags: [always]
  rescue:
    - name: Leave out a host that has not begun
      ansible.builtin.import_tasks: "{{ __gfx_tasks }}/rollout/leave_out.yml"
      when: __gfx_state == 'waiting'

    - name: Note the failure of one that has
      ansible.builtin.set_fact:
        __gfx_failed: true
        __gfx_state: failed
        __gfx_line: '{{ __gfx_line }} | FAILED at "{{ ansible_failed_task.name }}"'
      when: __gfx_state == 'started'
      tags: [always]
