---
- name: Remove the role's records, and keep the models
  gfxfleet.rocm.host_files:
    files:
      - {path: /var/lib/gfxfleet/models.json, state: absent}
      - {path: /var/lib/gfxfleet/model-job, state: absent}
