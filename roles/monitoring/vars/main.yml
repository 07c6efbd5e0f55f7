---
# site.yml's look reads this file from outside the role, and then names the folder.
__monitoring_templates: ""
__monitoring_program: /usr/local/lib/gfxfleet-monitoring
__monitoring_program_files: "{{ query('gfxfleet.rocm.host_program', 'monitor', folder=__monitoring_program) }}"
__monitoring_units:
  gfxfleet-exporter.service: "{{ lookup('ansible.builtin.template', __monitoring_templates ~ 'exporter.service.j2') }}"
  gfxfleet-watcher.service: "{{ lookup('ansible.builtin.template', __monitoring_templates ~ 'watcher.service.j2') }}"
  gfxfleet-watcher.timer: "{{ lookup('ansible.builtin.template', __monitoring_templates ~ 'watcher.timer.j2') }}"
  gfxfleet-recorder.service: "{{ lookup('ansible.builtin.template', __monitoring_templates ~ 'recorder.service.j2') }}"
