---
# All in check mode. plugin_utils/rollout_work.py reads the results.
- name: Look at the proxy
  ansible.builtin.import_role: {name: gfxfleet.rocm.host_proxy, tasks_from: look}
  tags: [always, host_proxy]

# In one call, since every host has these.
- name: See what would change about the driver, the settings, monitoring and the service
  gfxfleet.rocm.host_look:
    driver: "{{ gfx_plan.amdgpu if 'amdgpu' in __gfx_chosen else none }}"
    rocm: "{{ gfx_plan.rocm if 'rocm' in __gfx_chosen else none }}"
    tuning: "{{ __gfx_tuning if 'host_tuning' in __gfx_chosen else none }}"
    monitoring: "{{ lookup('gfxfleet.rocm.role_files', 'monitoring', plan=gfx_plan) if 'monitoring' in __gfx_chosen else none }}"
    service: "{{ gfx_plan.ollama if 'ollama' in __gfx_chosen or 'verify' in __gfx_chosen else none }}"
    files: >-
      {{ lookup('gfxfleet.rocm.role_files', 'ollama', plan=gfx_plan, secrets=lookup('gfxfleet.rocm.secrets').environment) }}
  vars:
    __gfx_chosen: "{{ lookup('gfxfleet.rocm.rollout', 'roles') }}"
    __gfx_tuning:
      files: "{{ lookup('gfxfleet.rocm.role_files', 'host_tuning', plan=gfx_plan) }}"
      kernel: "{{ gfx_plan.tuning.kernel }}"
  register: __gfx_look
  tags: [always]

- name: Look at Ollama's release or stack
  ansible.builtin.import_role: {name: gfxfleet.rocm.ollama, tasks_from: look}
  tags: [ollama, ollama_compose]

- name: Look at the models
  ansible.builtin.import_role: {name: gfxfleet.rocm.ollama_models, tasks_from: look}
  tags: [ollama_models]

- name: Look at the gateway
  ansible.builtin.import_role: {name: gfxfleet.rocm.gateway, tasks_from: look}
  tags: [gateway]
