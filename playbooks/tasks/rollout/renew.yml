---
- name: Renew the lock
  gfxfleet.rocm.host_lock:
    step: renew
    hours: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_lock_hours') }}"
  timeout: "{{ lookup('gfxfleet.rocm.rollout', 'gfx_stuck_seconds') }}"
  tags: [always]
