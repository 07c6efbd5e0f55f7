---
- name: Remove monitoring and keep the recordings
  gfxfleet.rocm.monitoring_setup:
    state: absent
    lock_seconds: "{{ lookup('gfxfleet.rocm.removal_wishes').lock_seconds }}"
