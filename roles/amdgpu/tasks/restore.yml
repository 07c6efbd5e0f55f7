---
- name: Put the previous driver back
  vars:
    gfx_planned: true
    __preflight_restore_driver: true
  block:
    - name: Plan for the previous driver
      ansible.builtin.include_role:
        name: gfxfleet.rocm.preflight
      vars:
        __preflight_parts: []

    - name: Install it
      ansible.builtin.import_tasks: "{{ role_path }}/tasks/main.yml"

    - name: Reboot into it, if that is allowed
      ansible.builtin.include_role:
        name: gfxfleet.rocm.reboot
