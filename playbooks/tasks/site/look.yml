---
# Each look.yml calls its role's modules in check mode. plugin_utils/rollout_work.py reads the results.
- name: Look at the proxy
  ansible.builtin.import_role: {name: gfxfleet.rocm.host_proxy, tasks_from: look}
  tags: [always, host_proxy]

- name: Look at the driver
  ansible.builtin.import_role: {name: gfxfleet.rocm.amdgpu, tasks_from: look}
  tags: [amdgpu]

- name: Look at ROCm
  ansible.builtin.import_role: {name: gfxfleet.rocm.rocm, tasks_from: look}
  tags: [rocm]

- name: Look at the host's settings
  ansible.builtin.import_role: {name: gfxfleet.rocm.host_tuning, tasks_from: look}
  tags: [host_tuning]

- name: Look at monitoring
  ansible.builtin.import_role: {name: gfxfleet.rocm.monitoring, tasks_from: look}
  tags: [monitoring]

- name: Look at Ollama
  ansible.builtin.import_role: {name: gfxfleet.rocm.ollama, tasks_from: look}
  tags: [ollama, ollama_compose]

- name: Look at the models
  ansible.builtin.import_role: {name: gfxfleet.rocm.ollama_models, tasks_from: look}
  tags: [ollama_models]

- name: Look at the gateway
  ansible.builtin.import_role: {name: gfxfleet.rocm.gateway, tasks_from: look}
  tags: [gateway]
