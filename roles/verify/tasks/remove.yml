---
- name: Remove the record of the last proof
  gfxfleet.rocm.host_files:
    files:
      - {path: /var/lib/gfxfleet/proof.json, state: absent}
