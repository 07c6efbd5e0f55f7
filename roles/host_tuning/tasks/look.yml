---
- name: See what would change about the udev rules and the login limits
  gfxfleet.rocm.host_files:
    files: "{{ __host_tuning_wanted_files }}"
  changed_when: false
  failed_when: false
  register: __host_tuning_look_files

- name: See what would change about the kernel's settings
  gfxfleet.rocm.kernel_settings:
    plan: "{{ gfx_plan.tuning.kernel }}"
  changed_when: false
  failed_when: false
  register: __host_tuning_look_kernel
