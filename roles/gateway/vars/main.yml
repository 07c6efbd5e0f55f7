---
# False where the gateway is off and the host has nothing of one.
__gateway_has_work: "{{ gfx_plan.gateway is not none or ansible_facts.amd_gpu.records.gateway is not none }}"
__gateway_arguments:
  state: "{{ 'absent' if gfx_plan.gateway is none else 'present' }}"
  plan: "{{ gfx_plan.gateway or {} }}"
  secrets: "{{ lookup('gfxfleet.rocm.secrets').gateway }}"
  lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
