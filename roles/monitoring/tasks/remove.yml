---
- name: Remove monitoring and keep the recordings
  gfxfleet.rocm.monitoring_setup:
    state: absent
