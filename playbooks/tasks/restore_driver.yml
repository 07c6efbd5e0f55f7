---
- name: Restore the previous driver
  block:
    - name: Put it back
      ansible.builtin.include_role:
        name: gfxfleet.rocm.amdgpu
        tasks_from: restore

    - name: Note that it is back
      ansible.builtin.set_fact:
        __gfx_line: >-
          {{ __gfx_line }} | the previous driver is restored{{ ', and waits for a reboot' * gfx_plan.reboot.driver_pending }}
  rescue:
    - name: Note that it is not
      ansible.builtin.set_fact:
        __gfx_line: "{{ __gfx_line }} | RESTORING THE PREVIOUS DRIVER FAILED TOO"
