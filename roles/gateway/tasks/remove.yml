---
- name: Remove the gateway
  gfxfleet.rocm.gateway_setup:
    state: absent
