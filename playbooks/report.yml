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
          {% for finding in (hostvars[host].__gfx_doctor.findings | default([]) | selectattr('severity', 'eq', 'error'))[:1] %}
              {{ 'likely cause' if finding.likely else 'cause' }} ({{ finding.id }}): {{ finding.cause }}
          {% endfor %}
          {% endfor %}
      run_once: true

    - name: Write the report # noqa: run-once[task]
      gfxfleet.rocm.gfx_report:
        hosts: "{{ groups.gfx_targets }}"
        kind: last-run
        dest: "{{ gfx_report_dir | default(omit) }}"
      register: __gfx_report
      run_once: true

    - name: Say where it is # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ __gfx_report.files | first }}"
      when: __gfx_report.files | length > 0
      run_once: true

    - name: Fail the hosts that failed
      ansible.builtin.fail:
        msg: "{{ __gfx_line }}"
      when: __gfx_failed | default(false)
