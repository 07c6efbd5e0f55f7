---
- name: Report
  hosts: "{{ groups.gfx_targets | default('!all') }}"
  gather_facts: false
  tags: [always]
  tasks:
    - name: Summary # noqa: run-once[task]
      ansible.builtin.debug:
        msg: |-
          {% for host in groups.gfx_targets | sort %}
          {{ host }}: {{ hostvars[host].__gfx_line | default('UNREACHABLE') }}
          {% endfor %}
      run_once: true

    - name: Fail the hosts that failed
      ansible.builtin.fail:
        msg: "{{ __gfx_line }}"
      when: __gfx_failed | default(false)
