---
- name: Remove the record of the last reboot
  gfxfleet.rocm.host_files:
    files:
      - {path: "{{ __reboot_record }}", state: absent, show_diff: false}
