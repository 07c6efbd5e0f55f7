---
# site.yml's look reads this file from outside the role, and then names the folder.
__host_tuning_templates: ""
__host_tuning_files:
  udev: /etc/udev/rules.d/70-gfxfleet-amdgpu.rules
  limits: /etc/security/limits.d/70-gfxfleet-memlock.conf
__host_tuning_wanted_files:
  - path: "{{ __host_tuning_files.udev }}"
    content: "{{ lookup('ansible.builtin.template', __host_tuning_templates ~ 'udev.rules.j2') }}"
  - path: "{{ __host_tuning_files.limits }}"
    content: "{{ lookup('ansible.builtin.template', __host_tuning_templates ~ 'limits.conf.j2') }}"
