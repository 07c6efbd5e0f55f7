---
- name: Detect and decide
  ansible.builtin.include_role:
    name: gfxfleet.rocm.preflight
  vars:
    __preflight_parts: [cards, driver]
  when: not gfx_planned | default(false)

- name: Set up the distribution's driver
  when: gfx_plan.amdgpu is not none
  block:
    - name: Make Debian's firmware available
      gfxfleet.rocm.firmware_source:
        codename: "{{ gfx_plan.amdgpu.firmware_suite }}"
      when: gfx_plan.amdgpu.firmware_suite is not none

    - name: Install the firmware and the kernel's modules
      gfxfleet.rocm.host_packages:
        install: "{{ gfx_plan.amdgpu.missing_packages }}"
        lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
      when: gfx_plan.amdgpu.missing_packages | length > 0

    - name: Load the driver at every boot
      gfxfleet.rocm.host_files:
        files:
          - path: "{{ __amdgpu_autoload_file }}"
            content: "# Managed by gfxfleet.rocm\namdgpu\n"

    - name: Load the driver now
      gfxfleet.rocm.amdgpu_load:
        cards: "{{ gfx_plan.amdgpu.unbound }}"
      when: gfx_plan.amdgpu.load

    - name: Decide again on what the driver now shows
      ansible.builtin.include_role:
        name: gfxfleet.rocm.preflight
      vars:
        __preflight_parts: "{{ gfx_plan.parts }}"
        __preflight_require_driver: true
      when: gfx_plan.amdgpu.load and not ansible_check_mode
