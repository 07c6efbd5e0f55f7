---
- name: Say why a host is not using its GPUs, changing nothing
  # Saved logs need no host. With no host to work on, the play runs on the controller only to say so.
  hosts: >-
    {{ __gfx_pattern if gfx_doctor_logs is undefined and query('ansible.builtin.inventory_hostnames', __gfx_pattern)
       else 'localhost' }}
  gather_facts: false
  become: true
  vars:
    __gfx_pattern: "{{ gfx_hosts | default('gpu_hosts' if 'gpu_hosts' in groups else 'all') }}"
    __gfx_bundle: "{{ gfx_report_dir | default('reports') }}/doctor-{{ inventory_hostname | replace('/', '_') }}.tar.gz"
  tasks:
    - name: Require a host or a log
      ansible.builtin.fail:
        msg: >-
          The inventory has no hosts in "{{ __gfx_pattern }}". Name one with -i HOST, (the comma makes it a list),
          or a saved log with -e gfx_doctor_logs=FILE
      when: inventory_hostname not in groups.all and gfx_doctor_logs is undefined

    - name: Examine
      gfxfleet.rocm.gpu_doctor:
        logs: "{{ gfx_doctor_logs | default(omit) }}"
        bundle: "{{ __gfx_bundle if gfx_doctor_bundle | default(false) | string | trim | bool else omit }}"
      register: __gfx_doctor

    - name: Findings
      ansible.builtin.debug:
        msg: |-
          {{ __gfx_doctor.report }}
          {% if __gfx_doctor.bundle is defined %}
          Read the bundle before you share it: {{ __gfx_doctor.bundle }}
          {% endif %}

    - name: Fail the hosts that are not well
      ansible.builtin.fail:
        msg: "{{ __gfx_doctor.report.splitlines() | first }}"
      when: __gfx_doctor.verdict in ['fault', 'could-not-tell']
