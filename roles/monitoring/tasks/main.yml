---
- name: Detect and decide
  ansible.builtin.include_role:
    name: gfxfleet.rocm.preflight
    tasks_from: with_proxy
  vars:
    __preflight_parts: [cards, monitoring]
  when: not gfx_planned | default(false)

- name: Run the exporters, the watcher and the recorder
  gfxfleet.rocm.monitoring_setup:
    plan: "{{ gfx_plan.monitoring }}"
    program: "{{ query('gfxfleet.rocm.host_program', 'monitor', folder=__monitoring_program) }}"
    units:
      gfxfleet-exporter.service: "{{ lookup('ansible.builtin.template', 'exporter.service.j2') }}"
      gfxfleet-watcher.service: "{{ lookup('ansible.builtin.template', 'watcher.service.j2') }}"
      gfxfleet-watcher.timer: "{{ lookup('ansible.builtin.template', 'watcher.timer.j2') }}"
      gfxfleet-recorder.service: "{{ lookup('ansible.builtin.template', 'recorder.service.j2') }}"
    lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
  when: gfx_plan.monitoring is not none

- name: Remove monitoring that has been switched off
  gfxfleet.rocm.monitoring_setup:
    state: absent
    lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
  when: gfx_plan.monitoring is none
