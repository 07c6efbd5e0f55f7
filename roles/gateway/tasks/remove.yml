---
- name: Remove the gateway
  gfxfleet.rocm.gateway_setup:
    state: absent
    lock_seconds: "{{ lookup('gfxfleet.rocm.removal_wishes').lock_seconds }}"
