---
- name: Remove the central Prometheus and Grafana, and keep their data
  gfxfleet.rocm.compose_setup:
    step: remove
    project: gfxfleet-central
