---
__monitoring_program: /usr/local/lib/gfxfleet-monitoring
__monitoring_program_files: "{{ query('gfxfleet.rocm.host_program', 'monitor', folder=__monitoring_program) }}"
__monitoring_units:
  gfxfleet-exporter.service: "{{ lookup('ansible.builtin.template', 'exporter.service.j2') }}"
  gfxfleet-watcher.service: "{{ lookup('ansible.builtin.template', 'watcher.service.j2') }}"
  gfxfleet-watcher.timer: "{{ lookup('ansible.builtin.template', 'watcher.timer.j2') }}"
  gfxfleet-recorder.service: "{{ lookup('ansible.builtin.template', 'recorder.service.j2') }}"
