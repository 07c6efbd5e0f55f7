---
- name: Remove the central Prometheus and Grafana, and keep their data
  gfxfleet.rocm.host_removal:
    step: central
