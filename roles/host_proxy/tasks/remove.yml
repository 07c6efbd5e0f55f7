---
- name: Remove the proxy's settings and the private CAs
  gfxfleet.rocm.host_proxy:
    proxy: {}
